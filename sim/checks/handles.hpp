#pragma once

#include "sim/checks/inspection.hpp"

namespace verbstorm::checks {

// The check that every call gets: each object it names must exist. Also finds the call's subject.
// False if the call's subject is one that the library keeps to itself, and no hook need see it.
bool check_handles(Inspection& inspection, bool destroys);

}  // namespace verbstorm::checks
