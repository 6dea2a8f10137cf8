#pragma once

#include <span>
#include <vector>

#include "sim/core/random.hpp"
#include "sim/run/outcome.hpp"

// Holds and delays that reorder a program's threads, and change nothing else.
namespace verbstorm::exec {

// One run's worth, at points that the processes were seen to visit. Empty if there is no such point.
std::vector<faults::Fault> draw_timing_faults(std::span<const run::Process> processes, Random& random);

}  // namespace verbstorm::exec
