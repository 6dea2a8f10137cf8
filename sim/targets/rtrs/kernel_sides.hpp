#pragma once

#include "sim/targets/rtrs/driver.hpp"
#include "sim/targets/rtrs/kernel_rnbd/server.hpp"
#include "sim/targets/rtrs/player/rtrs_driver.hpp"

// The kernel's client and server as drivers. The addresses must outlive them.
namespace verbstorm::scenario {

// A run that ends in a finding leaves the kernel's server listening, so it gets a port that no other run
// uses.
inline constexpr std::uint16_t kernel_port = 1235;
// For RNBD to reopen its device once a path is back.
inline constexpr Duration reopen_limit = 30s;

struct KernelSession {
  std::string name;
  std::string device;
  int paths = 1;
};
tl::expected<std::shared_ptr<ClientDriver>, int> open_kernel_client(const KernelSession& session,
                                                                    const ClientSettings& settings,
                                                                    const Addresses& addresses);
std::shared_ptr<ServerDriver> start_kernel_server(const ServerSettings& settings, const Addresses& addresses);

}  // namespace verbstorm::scenario
