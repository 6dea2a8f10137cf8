#pragma once

#include "sim/run/target.hpp"
#include "sim/targets/program/suppressions.hpp"

// Somebody's unmodified program, as the search engine sees it. Its inputs are lists of faults.
namespace verbstorm::exec {

struct TargetSettings {
  std::vector<std::string> command;
  std::vector<faults::Fault> faults;  // In every run.
  std::optional<Duration> timeout;    // By default the baseline decides.
  Suppressions suppressions;
  bool searching = false;  // Otherwise only the baseline is run, on this process's standard streams.
  std::uint64_t seed = 0;  // Only copied into the results.
  std::function<std::string()>
      rerun_options;  // What else `verbstorm exec` needs, with a space before each word.
};

// The settings must outlive it.
std::unique_ptr<run::Target> make_target(TargetSettings& settings);

}  // namespace verbstorm::exec
