#pragma once

#include "sim/run/schedule.hpp"
#include "sim/targets/program/verdict/verdict.hpp"

namespace verbstorm::exec {

// One run on the simulator, under a supervisor that is a fork of this process.
run::Outcome simulate(const Launch& launch, std::uint64_t seed, run::Schedule schedule, Detail detail);

}  // namespace verbstorm::exec
