#pragma once

#include "sim/scenario/run/run.hpp"

// Wires a scenario to a backend and plays it in this process.
namespace verbstorm::run {

struct Summary {
  std::uint64_t trace_hash = 0;
  std::size_t peak_heap_blocks = 0;
};

// These throw Failure for what is not the stack's fault.
Summary execute(const scenario::Scenario& scenario, const Options& options, Witness& witness, bool tracing);

// How long a run may take by the wall clock before its process is taken to be stuck.
Duration wall_clock_limit(const scenario::Scenario& scenario, const Options& options);

}  // namespace verbstorm::run
