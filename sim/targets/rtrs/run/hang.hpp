#pragma once

#include <optional>

#include "sim/sched/fiber_environment.hpp"
#include "sim/targets/rtrs/play.hpp"

// Findings for a run that did not end as it should: who waits for what.
namespace verbstorm::scenario {

// Nothing if the scenario finished and left no task behind.
std::optional<Finding> explain_ending(sched::StopReason ending, sched::FiberEnvironment& environment,
                                      Stage& stage);

// The task sleeps, though what it waits for has come about.
Finding explain_lost_wakeup(TaskId task, sched::FiberEnvironment& environment, Stage& stage);

}  // namespace verbstorm::scenario
