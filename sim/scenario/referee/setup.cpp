#include "sim/scenario/referee/setup.hpp"

#include <fmt/core.h>

namespace verbstorm::scenario {

void SetupCheck::changed(const Transition& change) {
  if (on_a_path(change.label) && change.to == State::connected) last_connect_[change.label] = ++connects_;
}

void SetupCheck::succeeded(std::string_view call, int path, Mark before) {
  if (last_connect_[{Side::client, path}] > before) return;
  report_("unreported-failure", fmt::format("{} returned success, but path {} never connected", call, path));
}

}  // namespace verbstorm::scenario
