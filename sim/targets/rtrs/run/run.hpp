#pragma once

#include "sim/run/outcome.hpp"
#include "sim/run/schedule.hpp"
#include "sim/targets/rtrs/scenario.hpp"

// Running a scenario so that nothing the stack does can take the bench down.
namespace verbstorm::scenario {

using run::Observer;
using run::Outcome;

struct Options {
  Backend backend = Backend::sim;  // For rxe and siw, the devices are made on the machine that this runs on.
  std::string profile = "strict";
  std::string defect;  // Only copied into the result.
  std::uint64_t seed = 1;
  run::Schedule schedule;
  std::uint32_t visits_per_point = 0;
};

// Runs in a process of its own, with tracing on, and stops at the first error. A crash or a hang is a
// finding; a scenario that the backend cannot run is skipped; a broken rig is the verdict "error".
Outcome run_isolated(const Scenario& scenario, const Options& options);

// Runs in this process, for a debugger: a crash is a crash, and the first error raises SIGTRAP.
void run_under_debugger(const Scenario& scenario, const Options& options);

}  // namespace verbstorm::scenario
