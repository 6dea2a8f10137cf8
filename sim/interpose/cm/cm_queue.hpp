#pragma once

#include <memory>
#include <vector>

#include "sim/interpose/injector.hpp"
#include "sim/interpose/waits/readiness.hpp"

namespace verbstorm::interpose {

// The id whose destroy waits for this event's ack: for a request, the listener.
const rdma_cm_id* owner_of(const rdma_cm_event& event);

// CM events that the pipeline hands out itself: those it made up, and copies of those it changed or held.
// The provider's ack reads private fields past the public struct, so these must never reach it.
class CmQueue {
 public:
  CmQueue(Bench& bench, Readiness& readiness) : bench_(bench), readiness_(readiness) {}

  // It is delivered once its gates are open, and after every earlier event of the same id.
  void push(const rdma_cm_event& event, Gates gates = {});
  [[nodiscard]] bool holds_any_for(const rdma_cm_id* id) const;
  [[nodiscard]] bool has_deliverable(const rdma_event_channel* channel) const;
  rdma_cm_event* deliver(const rdma_event_channel* channel);
  // False if the event is not one of these.
  bool ack(const rdma_cm_event* event);
  void gate_opened();

  // Forgets the id's queued events, as the kernel does. Returns the ids of the requests among them.
  std::vector<rdma_cm_id*> purge(const rdma_cm_id* id);
  void purge(const rdma_event_channel* channel);
  void await_acks(const rdma_cm_id* id);
  // The id has a new channel, which its queued events follow. Returns the ids of the requests among them.
  std::vector<rdma_cm_id*> migrated(const rdma_cm_id* id);

 private:
  struct Copy {
    rdma_cm_event event{};
    std::vector<char> private_data;
    const rdma_cm_id* owner = nullptr;
    const rdma_event_channel* channel = nullptr;
    int descriptor = -1;
    Gates gates;
  };
  using Copies = std::vector<std::unique_ptr<Copy>>;

  [[nodiscard]] Copies::const_iterator first_deliverable(const rdma_event_channel* channel) const;
  void refresh(const Copy& changed);

  Bench& bench_;
  Readiness& readiness_;
  Copies queued_;
  Copies unacked_;
  Copies acked_;  // Kept for a while, so that a second ack is not mistaken for a newer event's first.
  WaitQueue destroyers_;
};

}  // namespace verbstorm::interpose
