#include "sim/interpose/cm/cm_events.hpp"

#include <algorithm>
#include <cerrno>

#include "sim/interpose/verbs/completions.hpp"

namespace verbstorm::interpose {
namespace {

faults::Traits traits_of(const rdma_cm_id& id) {
  faults::Traits traits;
  traits.set(faults::Traits::iwarp, is_iwarp(id.verbs));
  traits.set(faults::Traits::unreliable, id.qp_type == IBV_QPT_UD);
  traits.set(faults::Traits::no_device, id.verbs == nullptr);
  return traits;
}

// librdmacm moves the id's QP while it fetches one of these, so no completion of that comes before the get.
bool moves_qp(const rdma_cm_event& event, const IdState& state) {
  return event.event == RDMA_CM_EVENT_REJECTED || event.event == RDMA_CM_EVENT_CONNECT_ERROR ||
         (event.event == RDMA_CM_EVENT_ESTABLISHED && !state.passive && state.id->qp_type != IBV_QPT_UD);
}

}  // namespace

bool CmEvents::has_event(rdma_event_channel* channel) {
  const int descriptor = channel->fd;
  const auto has_own = [&] { return queue_.has_deliverable(channel); };
  if (!may_take_) return has_own() || readiness_.provider_has(descriptor);
  return readiness_.look_ahead(descriptor, has_own, [&] { return take_ahead(channel); });
}

// The program has only asked whether there is an event, so it may be about to destroy the QP instead.
int CmEvents::take_ahead(rdma_event_channel* channel) {
  if (!connections_.await_destroys()) return EBUSY;
  rdma_cm_event* event = nullptr;
  int error = 0;
  connections_.intervene(Depth::inside_librdmacm, [&] {
    if (bench_.provider.rdma_get_cm_event(channel, &event) != 0) error = errno;
  });
  if (error != 0) return error;
  // A copy would outlive an id that is being destroyed, whose events the kernel was about to drop anyway.
  const bool too_late =
      connections_.find(owner_of(*event)) == nullptr && std::ranges::count(dying_, owner_of(*event)) != 0;
  rdma_cm_id* unwanted = too_late && event->event == RDMA_CM_EVENT_CONNECT_REQUEST ? event->id : nullptr;
  if (!too_late) {
    follow(*event);
    if (!take(*event)) queue_original(*event, {});
  }
  bench_.in_provider(Depth::inside_librdmacm, [&] {
    if (unwanted != nullptr) bench_.provider.rdma_destroy_id(unwanted);
    bench_.provider.rdma_ack_cm_event(event);
  });
  return 0;
}

void CmEvents::get(Invocation& call, ObjectRef channel_name) {
  rdma_event_channel* channel = std::get<0>(call.args<Op::rdma_get_cm_event>());
  rdma_cm_event** fetched = std::get<1>(call.args<Op::rdma_get_cm_event>());
  if (channel == nullptr || fetched == nullptr) return bench_.forward(call);
  const int descriptor = channel->fd;
  while (true) {
    const auto source = readiness_.await(descriptor, {"a CM event on", channel_name},
                                         [&] { return queue_.has_deliverable(channel); });
    if (source == Readiness::Source::interrupted) return call.answer(call, EINTR);
    if (source == Readiness::Source::pipeline) {
      *fetched = queue_.deliver(channel);
      handing_over(**fetched);
      call.injected = true;
      return call.answer(call, 0);
    }

    const Readiness::Turn turn(readiness_, descriptor);
    rdma_cm_event* event = nullptr;
    std::get<1>(call.mutable_args<Op::rdma_get_cm_event>()) = &event;
    bench_.forward(call);
    std::get<1>(call.mutable_args<Op::rdma_get_cm_event>()) = fetched;
    if (call.error != 0) return;
    follow(*event);
    if (!take(*event)) {
      *fetched = event;
      return handing_over(*event);
    }
    bench_.in_provider(Depth::inside_librdmacm, [&] { bench_.provider.rdma_ack_cm_event(event); });
  }
}

// Keeps up with what the provider knows.
void CmEvents::follow(const rdma_cm_event& event) {
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    IdState& request = connections_.add(event.id);
    request.passive = request.unaccepted = true;
  } else if (IdState* state = connections_.find(event.id)) {
    const bool ends = event.event == RDMA_CM_EVENT_DISCONNECTED;
    if (event.event == RDMA_CM_EVENT_ESTABLISHED) state->connected = event.id->qp_type != IBV_QPT_UD;
    if (ends || event.event == RDMA_CM_EVENT_DEVICE_REMOVAL) state->connected = false;
    if (!state->connected) connections_.set_disconnecting(event.id, false);
    state->ended |= ends;
  }
}

void CmEvents::handing_over(const rdma_cm_event& event) {
  const IdState* state = connections_.find(event.id);
  QpState* qp = state != nullptr ? connections_.qp_of(event.id) : nullptr;
  if (qp == nullptr) return;
  if (moves_qp(event, *state)) completions_.resume(*qp);
  if (event.event == RDMA_CM_EVENT_DISCONNECTED) completions_.peer_left(*qp);
}

void CmEvents::suspend_completions(const rdma_cm_event& event) {
  const IdState* state = connections_.find(event.id);
  if (state == nullptr || !moves_qp(event, *state)) return;
  if (QpState* qp = connections_.qp_of(event.id)) completions_.suspend(*qp);
}

void CmEvents::queue_original(const rdma_cm_event& event, Gates gates) {
  suspend_completions(event);
  queue_.push(event, std::move(gates));
}

bool CmEvents::take(const rdma_cm_event& event) {
  const IdState* owner = connections_.find(owner_of(event));
  // Its destroy has begun, and waits for this ack: the program's, unless the program never saw the id.
  if (owner == nullptr) return std::ranges::find(buried_, event.id) != buried_.end();
  if ((owner->silenced & bit(event.event)) != 0) {
    owner->removed ? turn_away(event) : orphan(event);
    return true;
  }

  const Victim victim{faults::Point::event(event.event), bench_.checker.subject(owner->id)};
  const faults::Traits traits = traits_of(*owner->id);
  injector_.visit(victim, traits);
  if (raiser_.surveying()) raiser_.survey(victim, nullptr, event.id);
  const Strikes strikes =
      injector_.triggers().match(victim.point, victim.subject.label, [&](const auto& action) {
        return !is_raise(action) && faults::is_possible(action, victim.point, traits);
      });
  const bool raising = raiser_.armed() && injector_.triggers().watches(victim.point);
  if (strikes.empty() && !raising && !queue_.holds_any_for(event.id)) return false;

  Gates gates;
  for (faults::ArmedFault* strike : strikes) {
    if (faults::only_delays(strike->fault.action)) {
      gates.push_back(injector_.hold_back(*strike, victim, [this] { queue_.gate_opened(); }));
    } else {
      injector_.fire(*strike, victim);
    }
  }
  if (first_of<faults::Drop>(strikes) != nullptr) {
    orphan(event);
  } else if (const auto* strike = first_of<faults::BecomeEvent>(strikes)) {
    replace(event, std::get<faults::BecomeEvent>(strike->fault.action), std::move(gates));
  } else {
    queue_original(event, std::move(gates));
  }
  if (raising) raiser_.strike(victim, nullptr, event.id);
  return true;
}

// Destroying a lost request's id would tell the peer, so it stays until its listener goes.
void CmEvents::orphan(const rdma_cm_event& request) {
  if (request.event != RDMA_CM_EVENT_CONNECT_REQUEST) return;
  connections_.find(request.id)->silenced = every_event;
  orphans_.push_back({request.listen_id, request.id});
}

// A listener that has lost its device leaves no peer waiting (core/cma.c: cma_process_remove).
void CmEvents::turn_away(const rdma_cm_event& request) {
  if (request.event != RDMA_CM_EVENT_CONNECT_REQUEST) return;
  orphan(request);
  connections_.intervene(Depth::inside_librdmacm,
                         [&] { bench_.provider.rdma_reject(request.id, nullptr, 0); });
}

void CmEvents::ack(Invocation& call) {
  if (queue_.ack(std::get<0>(call.args<Op::rdma_ack_cm_event>()))) {
    call.answer(call, 0);
  } else {
    bench_.forward(call);
  }
}

void CmEvents::migrate(Invocation& call) {
  bench_.forward(call);
  if (call.error != 0 || connections_.find(call.id) == nullptr) return;
  for (rdma_cm_id* request : queue_.migrated(call.id))
    bench_.in_provider(Depth::inside_librdmacm,
                       [&] { bench_.provider.rdma_migrate_id(request, call.id->channel); });
  queue_.await_acks(call.id);
}

void CmEvents::destroy(Invocation& call) {
  dying_.push_back(call.id);
  retire(call.id);
  bench_.forward(call);
  std::erase(dying_, call.id);
}

void CmEvents::retire(rdma_cm_id* id) {
  if (connections_.find(id) == nullptr) return;
  if (QpState* qp = connections_.qp_of(id)) completions_.resume(*qp);
  connections_.remove(id);
  std::vector<rdma_cm_id*> unseen = queue_.purge(id);
  for (const Orphan& each : orphans_) {
    if (each.listener == id) unseen.push_back(each.id);
  }
  std::erase_if(orphans_, [&](const Orphan& each) { return each.listener == id; });

  for (rdma_cm_id* request : unseen) {
    queue_.purge(request);
    connections_.remove(request);
    buried_.push_back(request);
  }
  for (rdma_cm_id* request : unseen) {
    bench_.in_provider(Depth::inside_librdmacm, [&] { bench_.provider.rdma_destroy_id(request); });
    buried_.erase(std::ranges::find(buried_, request));
  }
  queue_.await_acks(id);
}

}  // namespace verbstorm::interpose
