#pragma once

#include "sim/targets/rtrs/referee/survival.hpp"

namespace verbstorm::scenario {

// A client's path that has failed tries again after its delay, as often as it is set to, and only then
// closes.
class RetryCheck {
 public:
  // `patience` is the most that a teardown may add to the delay.
  RetryCheck(const Report& report, const ClientSettings& settings, Duration patience)
      : report_(report), settings_(settings), patience_(patience) {}

  // What a call in progress wants of its paths. `change` is 1 when it begins, and -1 when it has returned.
  enum class Wish : std::uint8_t { nothing, close, reconnect };
  void wished(Wish wish, PathSet paths, int change);
  void device_removed(Label label);
  // An `unfit` path may stop at any time.
  void changed(const Transition& change, bool unfit, Clocks now);
  // On the net clock. `never` unless it is connected.
  [[nodiscard]] Time connected_since(int path) const { return paths_[path].connected_since; }

 private:
  // A call to reconnect starts the count again at a moment that cannot be seen, so the count has two bounds.
  struct Path {
    int closers = 0;
    int reconnecters = 0;
    bool hurried = false;  // Since the last attempt began.
    bool opened = false;
    bool removed = false;
    int least_tries = 0;
    int most_tries = 0;
    Clocks down;
    Time connected_since = never;
  };
  void check_attempt(const Path& path, int number, Clocks now);
  void check_close(const Path& path, const Transition& change);

  const Report& report_;
  const ClientSettings& settings_;
  Duration patience_;
  Path paths_[max_paths];
};

}  // namespace verbstorm::scenario
