#pragma once

#include "sim/targets/rtrs/run/run.hpp"

// Wires a scenario to a backend and plays it in this process.
namespace verbstorm::scenario {

struct Summary {
  std::uint64_t trace_hash = 0;
  std::size_t peak_heap_blocks = 0;
};

// These throw Failure for what is not the stack's fault.
Summary execute(const Scenario& scenario, const Options& options, Observer& observer, bool tracing);

// How long a run may take by the wall clock before its process is taken to be stuck.
Duration wall_clock_limit(const Scenario& scenario, const Options& options);

}  // namespace verbstorm::scenario
