#pragma once

#include "sim/targets/rtrs/driver.hpp"

namespace verbstorm::scenario {

// For a scenario with the kernel on either side. The kernel's RTRS can be reached only through RNBD, so a
// side that is this project's speaks RNBD too.
std::unique_ptr<Driver> make_kernel_driver(const Scenario& scenario, Stage& stage);

}  // namespace verbstorm::scenario
