#pragma once

#include <vector>

#include "sim/interpose/readiness.hpp"

namespace verbstorm::interpose {

// CQ events that announce completions which the pipeline held back. The provider counts acks against the
// events that it gave out, and hangs if they differ, so the acks for these are kept from it.
class CqEvents {
 public:
  CqEvents(Bench& bench, Readiness& readiness) : bench_(bench), readiness_(readiness) {}

  void announce(ibv_cq* cq);
  void get(Invocation& call, ObjectRef channel_name);
  void ack(Invocation& call);
  // Before a CQ is destroyed: forgets its queued events, and waits for the acks.
  void retire(const ibv_cq* cq);

 private:
  std::vector<ibv_cq*>::iterator first_for(const ibv_comp_channel* channel);
  void refresh(const ibv_comp_channel* channel);

  Bench& bench_;
  Readiness& readiness_;
  std::vector<ibv_cq*> queued_;
  std::vector<const ibv_cq*> unacked_;
  WaitQueue destroyers_;
};

}  // namespace verbstorm::interpose
