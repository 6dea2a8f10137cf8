#pragma once

#include "sim/targets/rtrs/player/workload.hpp"

namespace verbstorm::scenario {

// Once all is healed, paths come back as they are set to, and IO succeeds.
void check_convergence(const Scenario& scenario, Referee& referee, Endpoints& endpoints, Workload& workload);

}  // namespace verbstorm::scenario
