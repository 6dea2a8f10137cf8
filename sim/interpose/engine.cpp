#include "sim/interpose/engine.hpp"

#include <cerrno>

namespace verbstorm::interpose {
namespace {

using faults::Point;

template <typename Request>
Request* skip(Request* chain, std::uint32_t count) {
  for (; chain != nullptr && count > 0; --count) chain = chain->next;
  return chain;
}

bool has_more_requests_than(const Call& call, std::uint32_t count) {
  if (call.op == Op::ibv_post_send)
    return skip(std::get<1>(call.args<Op::ibv_post_send>()), count) != nullptr;
  if (call.op == Op::ibv_post_recv)
    return skip(std::get<1>(call.args<Op::ibv_post_recv>()), count) != nullptr;
  return skip(std::get<1>(call.args<Op::ibv_post_srq_recv>()), count) != nullptr;
}

bool applies_on_entry(const Call& call, const faults::Action& action) {
  const auto* fail = std::get_if<faults::Fail>(&action);
  return fail != nullptr ? fail->posted == 0 || has_more_requests_than(call, fail->posted)
                         : !is_raise(action);
}

ibv_qp* qp_concerned(const Invocation& call) {
  if (call.op == Op::ibv_create_qp) return call.result<Op::ibv_create_qp>();
  if (call.op == Op::ibv_create_qp_ex) return call.result<Op::ibv_create_qp_ex>();
  return call.qp;
}

}  // namespace

Engine::Engine(Environment& environment, Recorder& recorder, const Provider& provider, const Options& options)
    : tracer_(recorder, options.data_lines),
      checker_recorder_(environment, tracer_, recorder.tracing()),
      checker_(environment, checker_recorder_, options.checks),
      bench_{environment, recorder, provider, checker_, is_real(provider)},
      injector_(bench_, options.visits_per_point),
      readiness_(bench_, !options.armed_at_start),
      raiser_(injector_, connections_, async_events_, cm_events_),
      cm_events_(bench_, injector_, connections_, readiness_, raiser_) {
  tracer_.attach(bench_);
  if (options.visits_per_point > 0) completions_.activate();
}

void Engine::arm(const faults::Fault& fault) {
  injector_.triggers().arm(fault);
  const auto* hold = std::get_if<faults::Hold>(&fault.action);
  const bool at_completion = fault.at.kind == Point::Kind::completion;
  if (at_completion || (hold != nullptr && hold->until.kind == Point::Kind::completion))
    completions_.activate();
  if (is_raise(fault.action)) raiser_.arm();
  if (at_completion || fault.at.kind == Point::Kind::event || is_raise(fault.action))
    readiness_.expect_added_events();
}

void Engine::run(Invocation& call) {
  Environment& environment = bench_.environment;
  const std::lock_guard guard(environment);
  const Victim victim{Point::call(call.op), checker_.subject(call), &call};
  if (call.nested) return check_and_perform(call, victim.subject, nullptr);

  const Label label = victim.subject.label;
  if (bench_.watcher != nullptr) bench_.watcher->calling(call.op, label);
  if (!bench_.real) {  // Real devices come with real threads, which nobody schedules.
    const Unlocked unlocked(environment);
    environment.scheduling_point(victim.subject.object);
  }

  faults::Triggers& triggers = injector_.triggers();
  injector_.visit(victim);
  const Strikes strikes =
      triggers.match(victim.point, label, [&](const auto& action) { return applies_on_entry(call, action); });
  if (!strikes.empty()) {
    tracer_.resume_data_lines();
    pause_before(strikes, victim);
  }
  check_and_perform(call, victim.subject, first_of<faults::Fail>(strikes));
  injector_.passed(victim.point);
  if (raiser_.armed() && call.error == 0 && triggers.watches(victim.point)) {
    raiser_.strike(victim, qp_concerned(call), call.id);
  }
  // By now the call's arguments may be gone, so the fault's line cannot be made from them.
  pause_after(strikes, {victim.point, victim.subject});
  if (bench_.watcher != nullptr) bench_.watcher->returned(call.op, label, call.error);
}

void Engine::pause_before(const Strikes& strikes, const Victim& victim) {
  for (faults::ArmedFault* strike : strikes) {
    const faults::Action& action = strike->fault.action;
    if (strike->armed && faults::only_delays(action) && !std::holds_alternative<faults::DelayAfter>(action)) {
      injector_.pause(*strike, victim);
    }
  }
  for (faults::ArmedFault* strike : strikes) {
    if (strike->armed && std::holds_alternative<faults::Fail>(strike->fault.action))
      injector_.fire(*strike, victim);
  }
}

void Engine::pause_after(const Strikes& strikes, const Victim& victim) {
  for (faults::ArmedFault* strike : strikes) {
    if (strike->armed && std::holds_alternative<faults::DelayAfter>(strike->fault.action)) {
      injector_.pause(*strike, victim);
    }
  }
}

void Engine::check_and_perform(Invocation& call, checks::Subject subject, faults::ArmedFault* failure) {
  Tracer::Entry entry{call, subject, failure != nullptr};
  tracer_.enter(entry);
  bool safe = false;
  tracer_.checking(entry, [&] { safe = checker_.before(call); });
  if (!safe) return call.answer(call, EINVAL);
  if (bench_.watcher != nullptr) bench_.watcher->checked(call);

  try {
    if (failure != nullptr) {
      fail(call, std::get<faults::Fail>(failure->fault.action));
    } else {
      perform(call, subject.object);
    }
  } catch (...) {
    checker_.abandon(call);  // The thread was cancelled while it waited.
    throw;
  }
  call.returned = call.storage;
  if (call.error == 0) adopt_made(call);
  tracer_.checking(entry, [&] { checker_.after(call); });
  tracer_.leave(entry);
  if (bench_.watcher != nullptr) bench_.watcher->checked(call);
  if (call.op == Op::rdma_get_cm_event && call.error == 0) {
    injector_.passed(Point::event((*std::get<1>(call.args<Op::rdma_get_cm_event>()))->event));
  }
}

template <Op op>
void Engine::fail_post(Invocation& call, const faults::Fail& fail) {
  const auto& [queue, chain, bad_wr] = call.args<op>();
  auto* last_posted = skip(chain, fail.posted - 1);
  auto* refused = std::exchange(last_posted->next, nullptr);
  perform(call, {});
  last_posted->next = refused;
  if (call.error != 0) return;
  call.answer(call, fail.error);
  call.injected = true;
  if (bad_wr != nullptr) *bad_wr = refused;
}

void Engine::fail(Invocation& call, const faults::Fail& fail) {
  if (fail.posted > 0) {
    if (call.op == Op::ibv_post_send) return fail_post<Op::ibv_post_send>(call, fail);
    if (call.op == Op::ibv_post_recv) return fail_post<Op::ibv_post_recv>(call, fail);
    return fail_post<Op::ibv_post_srq_recv>(call, fail);
  }
  if (call.op == Op::ibv_wr_complete) {
    // A failed batch is discarded, and the lock that ibv_wr_start took is released.
    bench_.in_provider(Depth::inside_libibverbs,
                       [&] { abort_unseen(std::get<0>(call.args<Op::ibv_wr_complete>())); });
  }
  call.answer(call, fail.error);
  call.injected = true;
}

int Engine::alloc() {
  const Victim victim{Point::alloc(), {{}, bench_.environment.label()}};
  faults::Triggers& triggers = injector_.triggers();
  injector_.visit(victim);
  const Strikes strikes =
      triggers.match(victim.point, victim.subject.label, [](const auto&) { return true; });
  pause_before(strikes, victim);
  const faults::ArmedFault* failure = first_of<faults::Fail>(strikes);
  injector_.passed(victim.point);
  pause_after(strikes, victim);
  return failure != nullptr ? std::get<faults::Fail>(failure->fault.action).error : 0;
}

}  // namespace verbstorm::interpose
