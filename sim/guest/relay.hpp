#pragma once

#include "sim/guest/channel.hpp"
#include "sim/guest/machine.hpp"

namespace verbstorm::host {

// For the command to run in the current folder, with this process's environment.
Request make_request(const std::vector<std::string>& command);

// Runs one command in a booted guest, joins it to this process's standard streams, and watches the guest.
Outcome relay_command(const GuestPort& port, const std::vector<std::string>& command,
                      const GuestOptions& options);

}  // namespace verbstorm::host
