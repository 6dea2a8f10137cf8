#pragma once

#include "sim/interpose/cm/cm_events.hpp"
#include "sim/interpose/cm/synchronous.hpp"
#include "sim/interpose/tracer.hpp"
#include "sim/interpose/verbs/completions.hpp"

namespace verbstorm::interpose {

// Takes each call through faults, checks and the provider (engine.cpp), and gives the calls that faults
// have a stake in to the part concerned (routes.cpp). It learns of each new object in adoption.cpp.
class Engine {
 public:
  Engine(Environment& environment, Recorder& recorder, const Provider& provider, const Options& options);

  // Without the environment's lock.
  void run(Invocation& call);

  // With it.
  void arm(const faults::Fault& fault);
  int alloc();
  bool has_event(int descriptor);
  Bench& bench() { return bench_; }
  Injector& injector() { return injector_; }

 private:
  faults::Traits traits_of(const Invocation& call, const Victim& victim);
  void check_and_perform(Invocation& call, checks::Subject subject, faults::ArmedFault* failure);
  void pause_before(const Strikes& strikes, const Victim& victim);
  void pause_after(const Strikes& strikes, const Victim& victim);
  void fail(Invocation& call, const faults::Fail& fail);
  template <Op op>
  void fail_post(Invocation& call, const faults::Fail& fail);

  void perform(Invocation& call, ObjectRef subject);
  void perform_on_id(Invocation& call);
  void get_cm_event(Invocation& call, ObjectRef subject);
  void post_send(Invocation& call);
  void create_cq_ex(Invocation& call);
  void destroy_qp(Invocation& call, ibv_qp* qp);
  void destroy_id(Invocation& call);
  void destroy_cq(Invocation& call);
  void retire(const ibv_cq* cq);
  void adopt_made(Invocation& call);
  void adopt(ibv_context* context);
  void adopt(rdma_cm_id* id, bool signals_all);

  Tracer tracer_;
  Recorder checker_recorder_;
  checks::Checker checker_;
  Bench bench_;
  Injector injector_;
  Readiness readiness_;
  Connections connections_{bench_};
  AsyncEvents async_events_{bench_, connections_, readiness_};
  CqEvents cq_events_{bench_, readiness_};
  Raiser raiser_;
  CmEvents cm_events_;
  Completions completions_{bench_, injector_, connections_, raiser_, async_events_, cq_events_};
  bool start_is_due_ = false;
  Synchronous synchronous_{
      bench_, [this](Invocation& call) { check_and_perform(call, checker_.subject(call), nullptr); }};
};

}  // namespace verbstorm::interpose
