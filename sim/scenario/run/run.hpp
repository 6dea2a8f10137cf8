#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sim/core/result.hpp"
#include "sim/faults/catalogue.hpp"
#include "sim/run/schedule.hpp"
#include "sim/scenario/scenario.hpp"

// Running a scenario so that nothing the stack does can take the bench down.
namespace verbstorm::run {

struct Options {
  std::string backend = "sim";  // For rxe and siw, the devices are made on the machine that this runs on.
  std::string profile = "strict";
  std::string defect;  // Only copied into the result.
  std::uint64_t seed = 1;
  Schedule schedule;
  std::uint32_t visits_per_point = 0;
  // Asked now and then by run_isolated. Once it is true, a run that has found nothing is ended and skipped.
  std::function<bool()> abandoned;
};

struct Outcome {
  RunResult result;
  std::vector<sched::Choice> choices;  // See Schedule::recorded.
  std::vector<faults::Visit> visits;   // See Options::visits_per_point.
  std::size_t peak_heap_blocks = 0;    // The most that the stack held at once, if the run got to its end.
};

// Runs in a process of its own, with tracing on, and stops at the first error. A crash or a hang is a
// finding; a scenario that the backend cannot run is skipped; a broken rig is the verdict "error".
Outcome run_isolated(const scenario::Scenario& scenario, const Options& options);

// Runs in this process, for a debugger: a crash is a crash, and the first error raises SIGTRAP.
void run_under_debugger(const scenario::Scenario& scenario, const Options& options);

}  // namespace verbstorm::run
