#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "sim/interpose/waits/readiness.hpp"

namespace verbstorm::interpose {

// Keeps a CQ's events true to the completions that the pipeline holds back: an event comes only once its
// completion can be polled, and only to a CQ that was armed (sw/rxe/rxe_cq.c: rxe_cq_post).
//
// The provider counts acks against the events that it gave out, and hangs if they differ, so the acks for the
// pipeline's own events are kept from it.
class CqEvents {
 public:
  CqEvents(Bench& bench, Readiness& readiness) : bench_(bench), readiness_(readiness) {}

  // From now on completions may be held. `only_held` says whether all that a CQ has to show is.
  void screen_with(std::function<bool(ibv_cq*)> only_held) { only_held_ = std::move(only_held); }

  void made(const ibv_cq* cq);
  // A completion does not say whether it was solicited, so one that was held counts as if it were.
  void arming(const ibv_cq* cq);
  // A completion that was held can be polled now.
  void released(ibv_cq* cq);
  // What was held has gone with its QP.
  void discarded(ibv_cq* cq);

  bool has_event(ibv_comp_channel* channel);
  void get(Invocation& call, ObjectRef channel_name);
  void ack(Invocation& call);
  // Before a CQ is destroyed: forgets its queued events, and waits for the acks.
  void retire(const ibv_cq* cq);

 private:
  struct Arming {
    bool wanted = false;  // The program has armed the CQ, and had no event since.
    bool owed = false;    // The provider's event came too early, and was kept back.
    bool paid = false;    // The pipeline's event came first, so the provider's would be one too many.
  };

  int take_from_provider(ibv_comp_channel* channel);
  void announce(ibv_cq* cq);
  std::vector<ibv_cq*>::iterator first_for(const ibv_comp_channel* channel);
  void refresh(const ibv_comp_channel* channel);

  Bench& bench_;
  Readiness& readiness_;
  std::function<bool(ibv_cq*)> only_held_;
  std::unordered_map<const ibv_cq*, Arming> armings_;  // Of each live CQ that has a channel.
  std::vector<ibv_cq*> queued_;
  std::vector<const ibv_cq*> unacked_;
  WaitQueue destroyers_;
};

}  // namespace verbstorm::interpose
