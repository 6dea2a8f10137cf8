#pragma once

#include "sim/targets/program/verdict/journals.hpp"

// Runs somebody's program with the pipeline preloaded into each of its processes, and joins their journals
// into one result. No process outlives the run, and a run that was not checked to its end is never a pass.
namespace verbstorm::exec {

// A program that never came through the pipeline gets the verdict `error`. Nothing is suppressed yet.
run::Outcome judge_run(const Launch& launch, const RunFolder& folder, const Ending& ending, Detail detail,
                       const RealOutages* link = nullptr);
run::Outcome run_on_real_devices(const Launch& launch);

// By its findings, unless the run could not be judged.
void set_verdict(RunResult& result);

}  // namespace verbstorm::exec
