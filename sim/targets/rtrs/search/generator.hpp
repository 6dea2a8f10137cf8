#pragma once

#include <cstdint>

#include "sim/targets/rtrs/scenario.hpp"

namespace rc {
template <typename T>
class Gen;
}

namespace verbstorm::scenario {

// Whole scenarios, which shrink by simpler().
rc::Gen<Scenario> scenarios();

// The one that scenarios() gives for this seed.
Scenario generate(std::uint64_t seed);

}  // namespace verbstorm::scenario
