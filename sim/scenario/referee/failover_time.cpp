#include <fmt/core.h>

#include "sim/scenario/referee/waits.hpp"

namespace verbstorm::scenario {

void FailoverTimeCheck::changed(const Transition& change, Moment now) {
  if (change.label.side == Side::client && change.from == State::connected) last_failure_ = now.net;
}

void FailoverTimeCheck::failed_over(Moment now) {
  if (!last_failure_ || now.net - *last_failure_ <= slack_) return;
  report_("slow-failover", fmt::format("a request stayed on its path for {} after the path had failed",
                                       rounded(now.net - *last_failure_)));
}

}  // namespace verbstorm::scenario
