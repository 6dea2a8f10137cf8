#pragma once

#include <list>

#include "sim/targets/rtrs/scenario.hpp"

namespace verbstorm::scenario {

// A scenario that starts a load, makes an outage and then waits for the load says that the load lives through
// the outage. If it was long over by then, the scenario has checked nothing.
class OverlapCheck {
 public:
  struct Load {
    const Step* step = nullptr;
    Time ended = never;
    const Step* outage = nullptr;  // The first since it began.
    Duration gap{};
  };

  // A load that ends less than `slack` before the outage has only lost a race with it.
  explicit OverlapCheck(Duration slack) : slack_(slack) {}

  // The caller sets its end, before it next calls missed().
  Load& begin(const Step& step) { return loads_.emplace_back(Load{&step}); }
  void taking(const Step& step, Time now);
  // The first load that has missed its outage, if any. The loads that have ended are forgotten.
  std::optional<Load> missed();

 private:
  Duration slack_;
  std::list<Load> loads_;
};

}  // namespace verbstorm::scenario
