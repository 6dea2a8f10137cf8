#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/core/result.hpp"
#include "sim/faults/catalogue.hpp"
#include "sim/sched/choices.hpp"

namespace verbstorm::run {

struct Process {
  std::string name;
  std::optional<int> exit_status;     // Known if it called exit() or returned from main.
  std::vector<faults::Visit> visits;  // Kept by a baseline only, as are these.
  std::vector<std::string> leftovers;
  bool aimed_at = true;
};

// A traced run: its result, and what a search learns from it.
struct Outcome {
  RunResult result;
  std::vector<Process> processes;
  std::vector<bool> fired;             // For each fault that was armed at the start.
  std::vector<sched::Choice> choices;  // See Schedule::recorded.
  Duration longest_quiet{};            // Without progress in rdma-core, where that is watched.
  std::uint64_t requests = 0;          // That simulated processes made.
  std::size_t peak_heap_blocks = 0;    // Where the heap is watched, and the run got to its end.
  std::string points;                  // That a kernel module passed, in its target's own encoding.
};

// For what only the one who watched a run can see, once it is over.
inline Finding at_the_end(const std::vector<TraceLine>& trace, Finding finding) {
  finding.trace_position = trace.size();
  if (!trace.empty()) finding.time = trace.back().time;
  return finding;
}

}  // namespace verbstorm::run
