#pragma once

#include "rtrs/transport/endpoint.hpp"

namespace rtrs::transport {

// Notices a silent peer. One thread starts, ticks and stops it; any may report what was received.
class Heartbeat {
 public:
  Heartbeat(Duration interval, unsigned max_misses) : interval_(interval), max_misses_(max_misses) {}

  void start();
  void stop();
  [[nodiscard]] rt::Time due() const { return due_; }
  // ETIMEDOUT once the peer has been silent for too long.
  Result<> tick(Endpoint& service);
  // Sends one now, whatever is due.
  Result<> beat(Endpoint& service);
  // How many have been sent. It is raised before each goes out.
  [[nodiscard]] const rt::Atomic<std::uint64_t>& sent() const { return sent_; }

  void heard() { misses_.store(0); }
  void acknowledged() { latency_.store(rt::now() - sent_at_.load()); }
  [[nodiscard]] Duration latency() const { return latency_.load(); }

 private:
  Duration interval_;
  unsigned max_misses_;
  rt::Time due_ = rt::never;
  rt::Atomic<unsigned> misses_;
  rt::Atomic<std::uint64_t> sent_;
  rt::Atomic<rt::Time> sent_at_;
  rt::Atomic<Duration> latency_;
};

}  // namespace rtrs::transport
