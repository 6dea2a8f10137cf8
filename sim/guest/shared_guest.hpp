#pragma once

#include <string>
#include <vector>

#include "sim/guest/guest.hpp"

namespace verbstorm::host {

// As run_in_guest(), but processes with the same parent and the same folders reuse one another's guests.
// Each has a guest to itself while it runs. A guest lasts as long as that parent, and is replaced after a
// command that failed or was cut off.
//
// It forks the guest's keeper, so the caller must have only one thread.
int run_in_shared_guest(const std::vector<std::string>& command, const GuestOptions& options);

}  // namespace verbstorm::host
