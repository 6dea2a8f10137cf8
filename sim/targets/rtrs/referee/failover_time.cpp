#include <fmt/core.h>

#include "sim/targets/rtrs/referee/waits.hpp"

namespace verbstorm::scenario {

void FailoverTimeCheck::changed(const Transition& change, Clocks now) {
  if (change.label.side == Side::client && change.from == State::connected) last_failure_ = now.net;
}

void FailoverTimeCheck::failed_over(Clocks now) {
  if (!last_failure_ || now.net - *last_failure_ <= slack_) return;
  report_("slow-failover", fmt::format("a request stayed on its path for {} after the path had failed",
                                       rounded(now.net - *last_failure_)));
}

}  // namespace verbstorm::scenario
