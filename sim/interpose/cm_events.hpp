#pragma once

#include <optional>
#include <vector>

#include "sim/interpose/cm_queue.hpp"
#include "sim/interpose/connections.hpp"

namespace verbstorm::interpose {

class Raiser;

// Faults on CM events, with their consequences.
//
// By the time the provider hands over an event, what it announces has happened: the address is resolved, or
// the peer connected. So a connection that is to have failed is torn down, and a resolution that is to have
// failed is kept from the program until it tries again.
class CmEvents {
 public:
  CmEvents(Bench& bench, Injector& injector, Connections& connections, Readiness& readiness, Raiser& raiser)
      : bench_(bench),
        injector_(injector),
        connections_(connections),
        readiness_(readiness),
        raiser_(raiser),
        queue_(bench, readiness) {}

  static bool can_raise(rdma_cm_event_type type, const IdState& state);
  void raise(const faults::RaiseEvent& raise, rdma_cm_id* id);

  void get(Invocation& call, ObjectRef channel_name);
  void ack(Invocation& call);
  void migrate(Invocation& call);
  // Answers a call on an id as the faults so far make it turn out. False if the provider is to answer.
  bool pretend(Invocation& call);

  // Before each is destroyed.
  void retire(rdma_cm_id* id);
  void retire(const rdma_event_channel* channel) { queue_.purge(channel); }

 private:
  struct Orphan {
    const rdma_cm_id* listener;
    rdma_cm_id* id;
  };

  // True if the event is not to be handed over as it is: it is gone, or a copy is queued.
  bool take(const rdma_cm_event& event);
  void follow(const rdma_cm_event& event, bool nested);
  void replace(const rdma_cm_event& original, const faults::BecomeEvent& become, Gates gates);
  void fail_connection(const rdma_cm_event& original, std::uint32_t silenced);
  void remove_device(rdma_cm_id* id, std::optional<int> status, const Gates& gates);
  void orphan(const rdma_cm_event& request);
  void resolve_again(Invocation& call, IdState& state);

  Bench& bench_;
  Injector& injector_;
  Connections& connections_;
  Readiness& readiness_;
  Raiser& raiser_;
  CmQueue queue_;
  std::vector<Orphan> orphans_;            // The ids of requests that the program will never see.
  std::vector<const rdma_cm_id*> buried_;  // Those of them that are being destroyed.
  bool pretending_ = false;
};

}  // namespace verbstorm::interpose
