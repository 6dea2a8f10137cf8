#pragma once

#include <rtrs/client.hpp>
#include <rtrs/server.hpp>

#include "sim/targets/rtrs/driver.hpp"

// The parts of the RTRS driver that do not depend on what the requests mean.
namespace verbstorm::scenario {

inline constexpr unsigned service_depth = 2;

template <typename T>
int code(const rtrs::Result<T>& result) {
  return result ? 0 : result.error().code;
}

using Addresses = std::vector<rtrs::PathAddress>;
Addresses path_addresses(int paths, Network& network);

// Link events go to the referee.
rtrs::ClientOptions client_options(const ClientSettings& settings, const Open& open,
                                   const Addresses& addresses, Referee& referee);
// It listens on the scenario's own addresses only, since the machine may have others.
rtrs::ServerOptions server_options(int server, const ServerSettings& settings, const Addresses& addresses);

// The addresses must outlive the driver.
std::shared_ptr<ClientDriver> drive(std::shared_ptr<rtrs::Client> client, const Addresses& addresses,
                                    const ClientSettings& settings, Referee& referee);
std::shared_ptr<ServerDriver> drive(std::shared_ptr<rtrs::Server> server, const Addresses& addresses,
                                    const ServerSettings& settings);

}  // namespace verbstorm::scenario
