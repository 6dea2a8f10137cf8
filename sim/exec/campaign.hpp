#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/exec/trial.hpp"

// The three ways of testing a program: once, by sweep, and by fuzzing.
namespace verbstorm::exec {

struct Campaign {
  std::vector<std::string> command;
  std::vector<faults::Fault> faults;  // In every run.
  std::optional<Duration> timeout;    // By default, as suits the way of testing.
  Suppressions suppressions;

  // Takes each result, with all the faults of its run. `routine` says that a pass is not worth a line.
  std::function<void(RunResult, std::span<const faults::Fault>, bool routine)> report;
  std::function<void(const std::string&)> say;
};

void run_once(Campaign& campaign);
void sweep(Campaign& campaign);

struct FuzzLimits {
  std::uint64_t seed = 1;
  std::uint64_t runs = 100;
  Duration time = never;
};
void fuzz(Campaign& campaign, const FuzzLimits& limits);

// For those two: the run that they learn from, and how later ones are made.
struct Baseline {
  Outcome outcome;
  Trial trial;
};
// Reports the run. Nothing, if it did not pass.
std::optional<Baseline> run_baseline(Campaign& campaign);

}  // namespace verbstorm::exec
