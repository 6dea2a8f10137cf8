#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "sim/interpose/bench.hpp"

namespace verbstorm::interpose {

// Synchronous ids and endpoints, as rdma_create_id(3) and rdma_create_ep(3) describe them, built from
// ordinary ids that each have a channel to themselves.
//
// librdmacm has its own, but how it was linked decides whether the events that it fetches for them pass the
// pipeline. These always do, so a fault can strike them on every system, and in the simulator.
class Synchronous {
 public:
  // `serve` takes a call that is made on the program's behalf through the rest of the pipeline.
  Synchronous(Bench& bench, std::function<void(Invocation&)> serve)
      : bench_(bench), serve_(std::move(serve)) {}

  [[nodiscard]] bool holds(const rdma_cm_id* id) const { return !ids_.empty() && ids_.contains(id); }

  // Each answers the whole of the program's call.
  void create_id(Invocation& call);
  void create_ep(Invocation& call);
  void get_request(Invocation& call);
  void migrate(Invocation& call);
  void destroy_id(Invocation& call);
  void destroy_ep(Invocation& call);

  // After a call on one of these ids has succeeded: waits for its event, if it has one, and answers with
  // that.
  void complete(Invocation& call);
  // A request to a synchronous listener is synchronous too.
  void inherit(const Invocation& call, const rdma_cm_event& event);

 private:
  struct State {
    std::optional<ibv_qp_init_attr> request_qp;  // rdma_get_request gives each request such a QP.
  };

  template <Op op, typename Returned, typename... Parameters>
  Returned make(const Invocation& outer, Returned (*function)(Parameters...),
                std::type_identity_t<Parameters>... parameters);
  int create(const Invocation& outer, rdma_cm_id** id, void* context, rdma_port_space space);
  int prepare(Invocation& outer, rdma_cm_id* id);
  int isolate(const Invocation& outer, rdma_cm_id* id);
  void ack_last_event(const Invocation& outer, rdma_cm_id* id);
  int fetch(Invocation& outer, rdma_cm_id* id, rdma_cm_event*& event);
  int await_event(Invocation& outer, rdma_cm_id* id);
  int destroy(const Invocation& outer, rdma_cm_id* id);

  Bench& bench_;
  std::function<void(Invocation&)> serve_;
  std::unordered_map<const rdma_cm_id*, State> ids_;
};

}  // namespace verbstorm::interpose
