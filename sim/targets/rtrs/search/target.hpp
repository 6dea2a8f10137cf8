#pragma once

#include "sim/run/target.hpp"
#include "sim/targets/rtrs/run/run.hpp"

// The RTRS suite, as the search engine sees it.
namespace verbstorm::scenario {

struct TargetSettings {
  std::optional<Scenario> scenario;  // Without one, each run generates its own.
  Options options;                   // Each run has a seed and a schedule of its own.
  bool fixed_profile = false;        // Otherwise a generated scenario chooses.
  std::uint32_t sweep_visits = 0;    // For a sweep: how many visits to each point get a fault.
  std::function<std::string(const std::filesystem::path& file)> rerun_command;  // See run::Input.
};

std::unique_ptr<run::Target> make_target(TargetSettings settings);

}  // namespace verbstorm::scenario
