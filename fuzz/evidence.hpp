#pragma once

#include "fuzz/search.hpp"

// From a failing trial to a file that repeats it, and back.
namespace verbstorm::fuzz {

struct Evidence {
  scenario::Scenario file;  // With the seed and, from the simulator, the recorded choices.
  RunResult result;
  std::size_t choices = 0;
};

// Runs the trial again with tracing on and, in the simulator, replays what that recorded. Nothing, unless
// each run ends in the same bug.
std::optional<Evidence> confirm(const Trial& trial, const Symptom& symptom, const std::string& build);

// The trial as a scenario file, without its schedule.
scenario::Scenario as_file(const Trial& trial);

// These two take a file that has a `replay` key.
run::Options replay_options(const scenario::Scenario& file);
// A run that does not end as the file says has the verdict "error", and where it diverged as the reason.
RunResult replay(const scenario::Scenario& file);

}  // namespace verbstorm::fuzz
