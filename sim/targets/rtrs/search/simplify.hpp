#pragma once

#include <vector>

#include "sim/targets/rtrs/scenario.hpp"

namespace verbstorm::scenario {

// Scenarios that are each simpler in one way, the boldest cuts first.
std::vector<Scenario> simpler(const Scenario& scenario);

// Steps and faults together, nested steps included.
std::size_t size_of(const Scenario& scenario);

}  // namespace verbstorm::scenario
