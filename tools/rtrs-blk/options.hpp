#pragma once

#include <cstdint>
#include <rtrs/address.hpp>
#include <string>

#include "tools/cli/command.hpp"

// What the server and the client commands have in common.
namespace verbstorm::blk {

// As the library's, but "ip:" may be left out. They throw BadInput.
rtrs::Address parse_address(const std::string& text);
rtrs::PathAddress parse_path(const std::string& text);

rtrs::Duration parse_positive_duration(const std::string& text);

void add_port_option(cli::Command& command, std::uint16_t& port);
void add_heartbeat_option(cli::Command& command, rtrs::Duration& interval);

// Explains a failure to connect or to listen: throws CannotRun if this machine has no RDMA device.
void require_rdma_device();

}  // namespace verbstorm::blk
