#pragma once

#include "sim/targets/kernel/search/case_file.hpp"

// Kernel modules, as something for the engine to search.
namespace verbstorm::kernel {

struct TargetSettings {
  Case base;            // The baseline. Its faults are in every run.
  std::string command;  // That names the target and its changes, for a rerun line.
  std::uint64_t seed = 1;
  bool fuzzing = false;
};

// Builds the modules first, if they are not in the cache. Throws BadInput and CannotRun.
std::unique_ptr<run::Target> make_target(TargetSettings settings);

}  // namespace verbstorm::kernel
