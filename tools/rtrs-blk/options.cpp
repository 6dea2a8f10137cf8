#include "tools/rtrs-blk/options.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "sim/core/failure.hpp"
#include "sim/core/units.hpp"

namespace verbstorm::blk {

rtrs::Address parse_address(const std::string& text) {
  auto address = rtrs::Address::parse(text);
  if (!address) address = rtrs::Address::parse("ip:" + text);
  if (!address) {
    throw BadInput(fmt::format(
        "\"{}\" is not a numeric address such as 192.0.2.1, fd00::1 or gid:fe80::1; a port goes in --port",
        text));
  }
  return *address;
}

rtrs::PathAddress parse_path(const std::string& text) {
  const std::size_t split = text.find_first_of("@,");
  if (split == std::string::npos) return {.destination = parse_address(text)};
  return {parse_address(text.substr(0, split)), parse_address(text.substr(split + 1))};
}

rtrs::Duration parse_positive_duration(const std::string& text) {
  const rtrs::Duration duration = parse_duration(text);
  if (duration <= rtrs::Duration::zero()) throw BadInput("the time must be above zero");
  return duration;
}

void add_port_option(cli::Command& command, std::uint16_t& port) {
  command.option("--port", "N", "The server's port (default 1234)", [&port](const std::string& text) {
    port = static_cast<std::uint16_t>(parse_integer(text, 1, UINT16_MAX));
  });
}

void add_heartbeat_option(cli::Command& command, rtrs::Duration& interval) {
  command.option("--heartbeat", "TIME", "A path fails after six or seven of these in silence (default 5s)",
                 [&interval](const std::string& text) { interval = parse_positive_duration(text); });
}

void require_rdma_device() {
  std::error_code missing;
  if (std::filesystem::is_empty("/sys/class/infiniband", missing) || missing) {
    throw CannotRun(
        "this machine has no RDMA device; \"verbstorm vm -- COMMAND\" runs a command where there is one");
  }
}

}  // namespace verbstorm::blk
