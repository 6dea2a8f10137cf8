#pragma once

#include <rtrs/client.hpp>
#include <rtrs/server.hpp>

#include "sim/targets/rtrs/driver.hpp"

// The parts of the RTRS driver that do not depend on what the requests mean.
namespace verbstorm::scenario {

using Addresses = std::vector<rtrs::PathAddress>;
Addresses path_addresses(const ClientSettings& settings, Network& network);

// Link events go to the referee.
rtrs::ClientOptions client_options(const ClientSettings& settings, std::string name, Addresses paths,
                                   Referee& referee);
// It listens on the scenario's own addresses only, since the machine may have others.
rtrs::ServerOptions server_options(const ServerSettings& settings, const Addresses& addresses);

// The addresses must outlive the driver.
std::shared_ptr<ClientDriver> drive(std::shared_ptr<rtrs::Client> client, const Addresses& addresses,
                                    unsigned polled_connections);
std::shared_ptr<ServerDriver> drive(std::shared_ptr<rtrs::Server> server, const Addresses& addresses);

}  // namespace verbstorm::scenario
