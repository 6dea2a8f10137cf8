#pragma once

#include <memory>
#include <string_view>

#include "sim/core/network.hpp"

// Real devices, links and routes, over netlink. A network changes only what it has made, under a Lease, and
// what a killed process left behind is removed by the next one.
namespace verbstorm::host {

// Fresh real devices on veth pairs, in the guest or on this machine. `backend` is "rxe" or "siw". Throws
// CannotRun without the right to make them, or without the driver.
//
// They go with the Network, which should outlive the verbs objects on them. Whatever a killed process left
// behind is removed by the next call.
std::unique_ptr<Network> make_network(std::string_view backend, const NetworkShape& shape);

}  // namespace verbstorm::host
