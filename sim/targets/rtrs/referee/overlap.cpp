#include "sim/targets/rtrs/referee/overlap.hpp"

#include <algorithm>

namespace verbstorm::scenario {
namespace {

bool begins_outage(const Step& step) {
  using enum NetworkChange::Verb;
  if (const auto* change = std::get_if<NetworkChange>(&step.action)) {
    return change->verb != link_up && change->verb != add_route && change->verb != add_device &&
           change->verb != heal;
  }
  if (const auto* control = std::get_if<PathControl>(&step.action))
    return control->verb != PathControl::Verb::add_path;
  return std::holds_alternative<StopServer>(step.action) || std::holds_alternative<StartServer>(step.action);
}

}  // namespace

void OverlapCheck::taking(const Step& step, Time now) {
  if (!begins_outage(step)) return;
  for (Load& load : loads_) {
    if (load.outage != nullptr) continue;
    load.outage = &step;
    load.gap = now - std::min(load.ended, now);
  }
}

std::optional<OverlapCheck::Load> OverlapCheck::missed() {
  // One load that meets an outage is enough.
  const auto meets = [this](const Load& load) { return load.outage != nullptr && load.gap <= slack_; };
  const auto found = std::ranges::find_if(loads_, [this](const Load& load) { return load.gap > slack_; });
  const auto load =
      found == loads_.end() || std::ranges::any_of(loads_, meets) ? std::nullopt : std::optional(*found);
  loads_.remove_if([](const Load& each) { return each.ended != never; });
  return load;
}

}  // namespace verbstorm::scenario
