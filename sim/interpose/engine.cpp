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

bool applies_on_entry(const Call& call, const faults::Action& action, faults::Traits traits) {
  const auto* fail = std::get_if<faults::Fail>(&action);
  if (fail == nullptr) return !is_raise(action);
  return faults::is_possible(action, Point::call(call.op), traits) &&
         (fail->posted == 0 || has_more_requests_than(call, fail->posted));
}

// Where a get waits, or -1 for any other call.
int descriptor_read_by(const Invocation& call) {
  switch (call.op) {
    case Op::rdma_get_cm_event:
      return std::get<0>(call.args<Op::rdma_get_cm_event>())->fd;
    case Op::rdma_get_request:
      return call.id->channel->fd;
    case Op::ibv_get_cq_event:
      return std::get<0>(call.args<Op::ibv_get_cq_event>())->fd;
    case Op::ibv_get_async_event:
      return std::get<0>(call.args<Op::ibv_get_async_event>())->async_fd;
    default:
      return -1;
  }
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
      cm_events_(bench_, injector_, connections_, readiness_, raiser_, completions_) {
  tracer_.attach(bench_);
  if (options.visits_per_point > 0) completions_.activate();
  if (options.visits_per_point > 0 && options.surveys_program) raiser_.start_survey();
  injector_.labels_visits = !options.surveys_program;
  if (options.first_harm != nullptr) injector_.triggers().share_harm(*options.first_harm);
}

void Engine::arm(const faults::Fault& fault) {
  injector_.triggers().arm(fault);
  start_is_due_ |= fault.at == Point::start();
  const auto* hold = std::get_if<faults::Hold>(&fault.action);
  const bool at_completion = fault.at.kind == Point::Kind::completion;
  if (at_completion || (hold != nullptr && hold->until.kind == Point::Kind::completion))
    completions_.activate();
  if (at_completion && faults::only_delays(fault.action)) completions_.expect_holding();
  if (is_raise(fault.action)) raiser_.arm();
  if (faults::comes_from_outside(fault.action)) return;
  const bool changes_events = fault.at.kind == Point::Kind::event || is_raise(fault.action);
  if (changes_events) cm_events_.expect_taking();
  if (changes_events || at_completion) readiness_.expect_added_events();
}

bool Engine::has_event(int descriptor) {
  const Readiness::Owner owner = readiness_.owner_of(descriptor);
  if (auto* const* channel = std::get_if<rdma_event_channel*>(&owner)) return cm_events_.has_event(*channel);
  if (auto* const* channel = std::get_if<ibv_comp_channel*>(&owner)) return cq_events_.has_event(*channel);
  if (auto* const* context = std::get_if<ibv_context*>(&owner)) return async_events_.has_event(*context);
  return readiness_.provider_has(descriptor);
}

faults::Traits Engine::traits_of(const Invocation& call, const Victim& victim) {
  if (!injector_.cares_about(victim.point) || checker_.names_nothing_usable(call)) return {};
  const int descriptor = descriptor_read_by(call);
  if (descriptor < 0) return {};
  faults::Traits traits = readiness_.traits_of_get(descriptor);
  traits.set(faults::Traits::idle, traits.has(faults::Traits::nonblocking) && !has_event(descriptor));
  return traits;
}

void Engine::run(Invocation& call) {
  Environment& environment = bench_.environment;
  const std::lock_guard guard(environment);
  const Victim victim{Point::call(call.op), checker_.subject(call), &call};
  if (call.nested && !call.for_rsocket) return check_and_perform(call, victim.subject, nullptr);

  const Label label = victim.subject.label;
  if (bench_.watcher != nullptr) bench_.watcher->calling(call.op, label);
  if (!bench_.real) {
    const Unlocked unlocked(environment);
    environment.scheduling_point(victim.subject.object);
  } else if (environment.outside_scheduler != nullptr && is_cm(call.op)) {
    // A verb is a scheduling point by itself, but librdmacm reads the program's objects before it makes a
    // call.
    const Unlocked unlocked(environment);
    environment.outside_scheduler(static_cast<unsigned>(call.op));
  }

  faults::Triggers& triggers = injector_.triggers();
  const faults::Traits traits = traits_of(call, victim);
  if (std::exchange(start_is_due_, false)) injector_.strike_from_outside({Point::start(), {{}, label}});
  injector_.visit(victim, traits);
  const Strikes strikes = triggers.match(
      victim.point, label, [&](const auto& action) { return applies_on_entry(call, action, traits); });
  if (!strikes.empty()) {
    tracer_.resume_data_lines();
    pause_before(strikes, victim);
  }
  check_and_perform(call, victim.subject, first_of<faults::Fail>(strikes));
  injector_.passed(victim.point);
  if (raiser_.surveying() && call.error == 0) raiser_.survey(victim, qp_concerned(call), call.id);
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

  // An rsocket's id has to be synchronous in librdmacm's own way, so its events are not the pipeline's to
  // change.
  const bool left_to_the_library = call.for_rsocket && is_cm(call.op);
  try {
    if (failure != nullptr) {
      fail(call, std::get<faults::Fail>(failure->fault.action));
    } else if (left_to_the_library) {
      bench_.forward(call);
    } else {
      perform(call, subject.object);
    }
  } catch (...) {
    checker_.abandon(call);  // The thread was cancelled while it waited.
    throw;
  }
  call.returned = call.storage;
  if (call.error == 0 && !left_to_the_library) adopt_made(call);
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
  // librdmacm has moved the QP by the time that the kernel can refuse either.
  const bool moves_qp = call.op == Op::rdma_disconnect || call.op == Op::rdma_accept;
  if (const QpState* state = moves_qp ? connections_.qp_of(call.id) : nullptr)
    connections_.move_to_error(std::array{state->qp});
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
