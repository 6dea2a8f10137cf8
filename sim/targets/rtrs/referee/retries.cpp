#include "sim/targets/rtrs/referee/retries.hpp"

#include <fmt/core.h>

namespace verbstorm::scenario {

void RetryCheck::wished(Wish wish, PathSet paths, int change) {
  for (int number = 0; number < max_paths; ++number) {
    if ((paths & only(number)) == 0) continue;
    Path& path = paths_[number];
    if (wish == Wish::close) path.closers += change;
    if (wish != Wish::reconnect) continue;
    path.reconnecters += change;
    path.hurried = true;
    path.least_tries = 0;
  }
}

void RetryCheck::device_removed(Label label) {
  if (on_a_path(label) && label.side == Side::client) paths_[label.path].removed = true;
}

void RetryCheck::changed(const Transition& change, bool unfit, Clocks now) {
  if (!on_a_path(change.label) || change.label.side != Side::client) return;
  Path& path = paths_[change.label.path];
  path.connected_since = change.to == State::connected ? now.net : never;
  if (change.to == State::reconnecting) path.down = now;
  if (change.to == State::closing && !unfit) check_close(path, change);
  if (change.to == State::dead)
    path = {.closers = path.closers, .reconnecters = path.reconnecters, .hurried = path.reconnecters > 0};
  if (change.to == State::connected) {
    path.opened = true;
    path.least_tries = path.most_tries = 0;
  }
  if (change.to != State::connecting) return;
  if (!path.hurried) check_attempt(path, change.label.path, now);
  path.least_tries += path.hurried ? 0 : 1;
  ++path.most_tries;
  path.hurried = path.reconnecters > 0;
  path.removed = false;
}

void RetryCheck::check_attempt(const Path& path, int number, Clocks now) {
  const int limit = settings_.max_reconnect_attempts;
  const Duration delay = settings_.reconnect_delay;
  if (limit >= 0 && path.least_tries >= limit) {
    report_("wrong-retry",
            fmt::format("path {} tried to reconnect again, after the {} attempts that it is allowed", number,
                        limit));
  } else if (now.real - path.down.real < delay || now.net - path.down.net - delay - delay / 4 > patience_) {
    report_("wrong-retry", fmt::format("path {} tried to reconnect after {}, and its delay is {}", number,
                                       rounded(now.real - path.down.real), rounded(delay)));
  }
}

void RetryCheck::check_close(const Path& path, const Transition& change) {
  const int limit = settings_.max_reconnect_attempts;
  const bool used_up = change.from == State::reconnecting && limit >= 0 && path.most_tries >= limit;
  if (path.closers > 0 || !path.opened || path.removed || used_up) return;
  report_("wrong-retry",
          fmt::format("path {} stopped trying to reconnect after {} attempts, and {}", change.label.path,
                      path.most_tries, limit < 0 ? "has no limit" : fmt::format("is allowed {}", limit)));
}

}  // namespace verbstorm::scenario
