#pragma once

#include "fuzz/search.hpp"

namespace verbstorm::fuzz {

struct ShrinkLimits {
  std::uint64_t runs = 0;
  std::function<bool()> interrupted = [] { return false; };
};

// The simplest trial found that still ends in the same bug: first steps, faults and settings are
// cut, and then, in the simulator, context switches.
Trial shrink(Trial trial, const Symptom& symptom, const ShrinkLimits& limits);

}  // namespace verbstorm::fuzz
