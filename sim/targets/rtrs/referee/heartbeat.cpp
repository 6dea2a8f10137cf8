#include <fmt/core.h>

#include "sim/targets/rtrs/referee/survival.hpp"

namespace verbstorm::scenario {

void HeartbeatCheck::configure(Side side, Duration interval, int misses) {
  tolerances_[side == Side::server] = {interval, misses};
}

void HeartbeatCheck::received(Label label, TaskId task, Clocks now) {
  if (!on_a_path(label)) return;
  End& end = ends_[label];
  if (label.side == Side::server && task != end.connector) return;
  if (end.last && now.net - end.last->net > margin(label)) end.earlier = end.last;
  end.last = now;
}

void HeartbeatCheck::changed(const Transition& change, TaskId task, Clocks now) {
  if (!on_a_path(change.label)) return;
  End& end = ends_[change.label];
  if (change.from == State::connected && --end.connected == 0) end = {};
  if (change.to != State::connected) return;
  end.shared |= ++end.connected > 1;
  end.connector = task;
  end.earlier.reset();
  end.last = now;
}

void HeartbeatCheck::lost(Label label, Clocks now) {
  if (!on_a_path(label)) return;
  const End& end = ends_[label];
  if (end.connected != 1 || end.shared) return;
  const std::optional<Clocks>& sign = now.net - end.last->net > margin(label) ? end.last : end.earlier;
  if (!sign || now.net - sign->net <= margin(label)) return;
  const Duration allowed = tolerance(label).interval * tolerance(label).misses;
  if (now.real - sign->real >= allowed) return;
  report_("early-heartbeat-loss",
          fmt::format("the {} gave path {} up after {} of silence, and is set to allow {}", name(label.side),
                      label.path, rounded(now.real - sign->real), rounded(allowed)));
}

}  // namespace verbstorm::scenario
