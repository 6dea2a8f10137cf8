#pragma once

#include <optional>
#include <vector>

#include "sim/interpose/cm/cm_queue.hpp"
#include "sim/interpose/cm/connections.hpp"

namespace verbstorm::interpose {

class Completions;
class Raiser;

// Faults on CM events: which events they strike (cm_events.cpp), and what follows (cm_consequences.cpp).
//
// By the time the provider hands over an event, what it announces has happened: the address is resolved, or
// the peer connected. So a connection that is to have failed is torn down, and a resolution that is to have
// failed is kept from the program until it tries again.
class CmEvents {
 public:
  CmEvents(Bench& bench, Injector& injector, Connections& connections, Readiness& readiness, Raiser& raiser,
           Completions& completions)
      : bench_(bench),
        injector_(injector),
        connections_(connections),
        readiness_(readiness),
        raiser_(raiser),
        completions_(completions),
        queue_(bench, readiness) {}

  static bool can_raise(rdma_cm_event_type type, const IdState& state);
  void raise(const faults::RaiseEvent& raise, rdma_cm_id* id);

  // From now on, a fault may keep one of the provider's events from the program.
  void expect_taking() { may_take_ = true; }

  bool has_event(rdma_event_channel* channel);
  void get(Invocation& call, ObjectRef channel_name);
  void ack(Invocation& call);
  void migrate(Invocation& call);
  // Answers a call on an id as the faults so far make it turn out. False if the provider is to answer.
  bool pretend(Invocation& call);
  // A fault made its connect fail, so no event will follow a disconnect.
  bool never_connected(const rdma_cm_id* id);

  void destroy(Invocation& call);
  // Before it is destroyed.
  void retire(const rdma_event_channel* channel) { queue_.purge(channel); }

 private:
  struct Orphan {
    const rdma_cm_id* listener;
    rdma_cm_id* id;
  };

  static constexpr std::uint32_t bit(rdma_cm_event_type type) { return 1U << type; }
  static constexpr std::uint32_t every_event = ~0U;

  // True if the event is not to be handed over as it is: it is gone, or a copy is queued.
  bool take(const rdma_cm_event& event);
  void retire(rdma_cm_id* id);
  int take_ahead(rdma_event_channel* channel);
  void follow(const rdma_cm_event& event);
  void handing_over(const rdma_cm_event& event);
  void queue_original(const rdma_cm_event& event, Gates gates);
  void suspend_completions(const rdma_cm_event& event);

  // cm_consequences.cpp
  void replace(const rdma_cm_event& original, const faults::BecomeEvent& become, Gates gates);
  void fail_connect(const rdma_cm_event& original, rdma_cm_event_type type);
  void end_connection(rdma_cm_id* id, rdma_cm_event_type last, std::optional<int> status, const Gates& gates);
  void remove_device(rdma_cm_id* id, std::optional<int> status, const Gates& gates);
  void turn_away(const rdma_cm_event& request);
  void orphan(const rdma_cm_event& request);
  void resolve_again(IdState& state);

  Bench& bench_;
  Injector& injector_;
  Connections& connections_;
  Readiness& readiness_;
  Raiser& raiser_;
  Completions& completions_;
  CmQueue queue_;
  std::vector<Orphan> orphans_;            // The ids of requests that the program will never see.
  std::vector<const rdma_cm_id*> buried_;  // Those of them that are being destroyed.
  std::vector<const rdma_cm_id*> dying_;   // The program's own that are.
  bool pretending_ = false;
  bool may_take_ = false;
};

}  // namespace verbstorm::interpose
