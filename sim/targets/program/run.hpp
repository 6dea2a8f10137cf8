#pragma once

#include "sim/run/outcome.hpp"

// Runs somebody's program with the pipeline preloaded into each of its processes, and joins their journals
// into one result. No process outlives the run, and a run that was not checked to its end is never a pass.
namespace verbstorm::exec {

// How long to wait for a program.
struct Patience {
  // Without any progress in rdma-core, before that is a hang.
  Duration quiet = never;
  // The same, for processes that have outlived the program itself, or every process that a fault harmed.
  Duration left_behind = std::chrono::seconds(2);
  Duration peer_gone = never;
  // In all, for a program that keeps busy and never finishes.
  Duration total = never;
};

// One run of a program under the preload library.
struct Launch {
  std::vector<std::string> command;
  std::vector<faults::Fault> faults;
  Patience patience;
  bool capture_output = false;
  std::uint32_t visits_per_point = 0;
  bool lenient = false;  // A fault that never fires is no finding.
  bool check_exits =
      false;  // Any process that exits with an error is one, whatever its script makes of that.
};

// A program that never came through the pipeline gets the verdict `error`. Nothing is suppressed yet.
run::Outcome run_program(const Launch& launch);

// By its findings, unless the run could not be judged.
void set_verdict(RunResult& result);

}  // namespace verbstorm::exec
