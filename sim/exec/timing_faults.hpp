#pragma once

#include <functional>
#include <span>
#include <vector>

#include "sim/core/random.hpp"
#include "sim/exec/trial.hpp"

// Holds and delays that reorder a program's threads, and change nothing else.
namespace verbstorm::exec {

// One run's worth, at points that the processes were seen to visit. Empty if there is no such point.
std::vector<faults::Fault> draw_timing_faults(std::span<const Process> processes, Random& random);

// Removes faults for as long as `still_fails`, until no single one can go.
std::vector<faults::Fault> shrink(std::vector<faults::Fault> faults,
                                  const std::function<bool(const std::vector<faults::Fault>&)>& still_fails);

}  // namespace verbstorm::exec
