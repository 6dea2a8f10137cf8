#pragma once

#include "sim/guest/channel.hpp"
#include "sim/guest/machine.hpp"

namespace verbstorm::host {

// Runs one command in a booted guest, joins it to this process's standard streams, and watches the guest.
Outcome relay_command(const GuestPort& port, const std::vector<std::string>& command,
                      const GuestOptions& options);

}  // namespace verbstorm::host
