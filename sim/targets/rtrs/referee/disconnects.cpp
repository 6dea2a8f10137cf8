#include <fmt/core.h>

#include "sim/targets/rtrs/referee/survival.hpp"

// Whatever kills a path on the server soon does so on the client, so only the client is watched.
namespace verbstorm::scenario {

void DisconnectCheck::begin_cause(PathSet paths) {
  for (int path = 0; path < max_paths; ++path) {
    if ((paths & only(path)) != 0) ++paths_[path].causes;
  }
}

void DisconnectCheck::end_cause(PathSet paths, Clocks now) {
  for (int path = 0; path < max_paths; ++path) {
    if ((paths & only(path)) == 0) continue;
    --paths_[path].causes;
    paths_[path].last_cause = now.net;
  }
}

bool DisconnectCheck::disturbed(int number) const {
  const Path& path = paths_[number];
  return path.began && (path.causes > 0 || (path.last_cause && *path.last_cause + slack_ >= path.began->net));
}

void DisconnectCheck::connecting(Label label, Clocks now) {
  if (on_a_path(label) && label.side == Side::client && !paths_[label.path].began)
    paths_[label.path].began = now;
}

void DisconnectCheck::changed(const Transition& change, Clocks now) {
  if (!on_a_path(change.label) || change.label.side != Side::client) return;
  Path& path = paths_[change.label.path];
  if (change.from == State::connected && path.began && !disturbed(change.label.path)) {
    const bool crossed_timeout = path.came_up_late && *path.came_up_late + slack_ >= now.net;
    if (!crossed_timeout && now.held() - path.began->held() < tolerated_delay_) {
      report_("needless-disconnect",
              fmt::format("path {} went down after {}, and nothing had been done to it", change.label.path,
                          rounded(now.real - path.began->real)));
    }
  }
  // A handshake waits for the requests of the path's predecessor. If they are slow, the server's answer can
  // leave just as its own timer gives the path up.
  const bool late =
      change.to == State::connected && path.began && now.real - path.began->real >= tolerated_delay_;
  path.came_up_late = late ? std::optional(now.net) : std::nullopt;
  if (change.to != State::connected) path.began.reset();
  if (change.to == State::connecting) path.began = now;
}

}  // namespace verbstorm::scenario
