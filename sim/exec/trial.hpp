#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/core/result.hpp"
#include "sim/exec/suppressions.hpp"
#include "sim/faults/catalogue.hpp"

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
struct Trial {
  std::vector<std::string> command;
  std::vector<faults::Fault> faults;
  Patience patience;
  bool capture_output = false;
  std::uint32_t visits_per_point = 0;
};

struct Process {
  std::string name;
  std::optional<int> exit_status;  // Known if it called exit() or returned from main.
  std::vector<faults::Visit> visits;
};

struct Outcome {
  RunResult result;
  std::vector<Process> processes;
  std::vector<bool> fired;  // For each of the trial's faults.
  Duration longest_quiet{};
  std::vector<std::string> last_output;  // If it was captured.
};

// A program that never came through the pipeline gets the verdict `error`. A fault that never fired is the
// caller's to judge.
Outcome run_trial(const Trial& trial, Suppressions& suppressions);

// Adds a finding that no process reported itself, unless it is suppressed, and judges the run again.
void add_finding(Outcome& outcome, Finding finding, Suppressions& suppressions);

}  // namespace verbstorm::exec
