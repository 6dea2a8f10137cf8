#pragma once

#include <vector>

#include "sim/interpose/cm/connections.hpp"
#include "sim/interpose/waits/readiness.hpp"

namespace verbstorm::interpose {

// Asynchronous events that faults raise. They never reach the provider's ack, which would miscount.
class AsyncEvents {
 public:
  AsyncEvents(Bench& bench, Connections& connections, Readiness& readiness)
      : bench_(bench), connections_(connections), readiness_(readiness) {}

  // `qp` and `id` are the connection's; either may be null.
  static bool can_raise(ibv_event_type type, const ibv_qp* qp, const rdma_cm_id* id);
  void raise(ibv_event_type type, ibv_qp* qp, const rdma_cm_id* id);

  bool has_event(const ibv_context* context);
  void get(Invocation& call, ObjectRef context_name);
  void ack(Invocation& call);
  // Before a QP, CQ, SRQ or context is destroyed: forgets its queued events, and waits for the acks.
  void retire(const void* object);

 private:
  struct Raised {
    ibv_context* context;
    ibv_async_event event;
  };

  std::vector<Raised>::iterator first_for(const ibv_context* context);
  void refresh(const ibv_context* context);

  Bench& bench_;
  Connections& connections_;
  Readiness& readiness_;
  std::vector<Raised> queued_;
  std::vector<Raised> unacked_;
  WaitQueue destroyers_;
};

}  // namespace verbstorm::interpose
