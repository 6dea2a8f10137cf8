#include "rtrs/transport/heartbeat.hpp"

namespace rtrs::transport {

void Heartbeat::start() {
  misses_.store(0);
  due_ = rt::deadline_after(interval_);
}

void Heartbeat::stop() {
  due_ = rt::never;
}

Result<> Heartbeat::tick(Endpoint& service) {
  const unsigned misses = misses_.fetch_add(1);
  // From now and not from when it was due: a thread that was held up must not count that against the peer.
  due_ = rt::deadline_after(interval_);
  if (misses > max_misses_) {
    rt::note(rt::Note::What::heartbeat_lost);
    return failure(ETIMEDOUT, "the heartbeat");
  }
  return misses > 0 ? Result<>() : beat(service);
}

Result<> Heartbeat::beat(Endpoint& service) {
  sent_at_.store(rt::now());
  sent_.fetch_add(1);
  return service.send_immediate(wire::ImmediateType::heartbeat);
}

}  // namespace rtrs::transport
