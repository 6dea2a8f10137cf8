#pragma once

#include <memory>
#include <string>

struct nl_sock;

namespace verbstorm::host {

// Owns an object of libnl's.
template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

Owned<nl_sock> open_netlink(int protocol);

// Takes libnl's result. Throws CannotRun if the right or the driver is missing, and otherwise RigBroke.
void check_netlink(int result, const std::string& action);

}  // namespace verbstorm::host
