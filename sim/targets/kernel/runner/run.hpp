#pragma once

#include "sim/targets/kernel/plan.hpp"
#include "sim/targets/kernel/runner/outside.hpp"

namespace verbstorm::kernel {

// Once for each guest: runs the target's `setup`, and loads what the modules under test need.
void set_up(const Plan& plan, const Control& control, Outside& outside);

// Loads the modules, takes the steps with the faults armed, heals, sees that the modules recover, and unloads
// them. Throws Found, and otherwise leaves the guest as it was.
void run_plan(const Plan& plan, const Control& control, Outside& outside, Network& network);

}  // namespace verbstorm::kernel
