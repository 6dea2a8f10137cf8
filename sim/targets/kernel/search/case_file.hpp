#pragma once

#include <optional>

#include "sim/run/target.hpp"
#include "sim/targets/kernel/fault.hpp"
#include "sim/targets/kernel/plan.hpp"
#include "sim/targets/kernel/search/modules.hpp"

namespace verbstorm::kernel {

// All that decides a run. As a file it is what a campaign saves, and what `verbstorm replay` takes.
struct Case {
  run::Heading heading;
  Definition target;
  Changes changes;
  std::string kernel;  // The folder of the user's own, or empty.
  int time_scale = Plan{}.time_scale;
  std::vector<std::string> steps{"connect", "io", "reconnect", "io", "disconnect"};
  std::vector<Fault> faults;
};

inline constexpr int largest_time_scale = 100;

// "connect,io". Throws BadInput.
std::vector<std::string> parse_steps(std::string_view words);

std::string to_yaml(Case one);
// Nothing if the file is about something else. Throws BadInput.
std::optional<Case> parse_case(std::string_view bytes, const std::string& file_name);

}  // namespace verbstorm::kernel
