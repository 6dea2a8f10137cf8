#pragma once

#include <mutex>

#include "sim/interpose/pipeline.hpp"

namespace verbstorm::interpose {

// Who waits for what, the likely cause first. Needs the environment's lock.
inline Finding explain_hang(Environment& environment, Pipeline& pipeline, std::string message) {
  Finding hang{.kind = "hang", .message = std::move(message), .details = pipeline.checker().explain_hang()};
  for (std::string& wait : environment.describe_waits()) hang.details.push_back(std::move(wait));
  return hang;
}

// Calls `overdue`, with the environment's lock, if it lives until `limit` has passed. Time that faults spend
// holding threads back does not count.
class HangWatch {
 public:
  HangWatch(Environment& environment, Duration limit, std::function<void()> overdue)
      : environment_(environment), limit_(limit), overdue_(std::move(overdue)) {
    const std::lock_guard guard(environment_);
    look();
  }
  ~HangWatch() {
    const std::lock_guard guard(environment_);
    environment_.cancel(timer_);
  }
  HangWatch(const HangWatch&) = delete;
  HangWatch& operator=(const HangWatch&) = delete;

 private:
  void look() {
    const Time due = limit_ + environment_.injected_delay();
    if (environment_.now() >= due) return overdue_();
    timer_ = environment_.call_at(due + std::chrono::milliseconds(100), [this] { look(); });
  }

  Environment& environment_;
  Duration limit_;
  std::function<void()> overdue_;
  TimerId timer_ = 0;
};

}  // namespace verbstorm::interpose
