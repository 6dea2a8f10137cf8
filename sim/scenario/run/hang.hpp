#pragma once

#include <optional>

#include "sim/scenario/play.hpp"
#include "sim/sched/fiber_environment.hpp"

// Findings for a run that did not end as it should: who waits for what.
namespace verbstorm::run {

// Nothing if the scenario finished and left no task behind.
std::optional<Finding> explain_ending(sched::Ending ending, sched::FiberEnvironment& environment,
                                      scenario::Stage& stage);

// On real threads. Needs the environment's lock.
Finding explain_overdue(std::vector<std::string> waits, scenario::Stage& stage);

}  // namespace verbstorm::run
