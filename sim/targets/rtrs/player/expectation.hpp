#pragma once

#include "sim/targets/rtrs/player/endpoints.hpp"

namespace verbstorm::scenario {

// Waits for all of it to hold. Empty if it came to, and otherwise how things stood at the end.
std::string await_expectation(const Expect& expect, const Scenario& scenario, Endpoints& endpoints,
                              Referee& referee);

}  // namespace verbstorm::scenario
