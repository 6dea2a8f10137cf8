#pragma once

#include "sim/interpose/injector.hpp"
#include "sim/interpose/verbs/async_events.hpp"

namespace verbstorm::interpose {

class CmEvents;

// Fires the `raise` faults, on the connection that a point is about.
class Raiser {
 public:
  Raiser(Injector& injector, Connections& connections, AsyncEvents& async_events, CmEvents& cm_events)
      : injector_(injector), connections_(connections), async_events_(async_events), cm_events_(cm_events) {}

  void arm() { armed_ = true; }
  [[nodiscard]] bool armed() const { return armed_; }

  // Either the QP or the id is enough, and either may have been destroyed.
  void strike(const Victim& victim, ibv_qp* qp, rdma_cm_id* id);

  // Keeps a visit for each of the usual raises that could strike here.
  void start_survey() { surveying_ = true; }
  [[nodiscard]] bool surveying() const { return surveying_; }
  void survey(const Victim& victim, ibv_qp* qp, rdma_cm_id* id);

 private:
  struct Target {
    ibv_qp* qp = nullptr;
    IdState* state = nullptr;
    [[nodiscard]] rdma_cm_id* id() const { return state != nullptr ? state->id : nullptr; }
  };

  Target find(ibv_qp* qp, rdma_cm_id* id);
  static bool takes(const Target& target, const faults::Action& action);

  Injector& injector_;
  Connections& connections_;
  AsyncEvents& async_events_;
  CmEvents& cm_events_;
  bool armed_ = false;
  bool surveying_ = false;
};

}  // namespace verbstorm::interpose
