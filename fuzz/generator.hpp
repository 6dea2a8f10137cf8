#pragma once

#include <cstdint>

#include "sim/scenario/scenario.hpp"

namespace rc {
template <typename T>
class Gen;
}

namespace verbstorm::fuzz {

// Whole scenarios, which shrink by simpler().
rc::Gen<scenario::Scenario> scenarios();

// The one that scenarios() gives for this seed.
scenario::Scenario generate(std::uint64_t seed);

}  // namespace verbstorm::fuzz
