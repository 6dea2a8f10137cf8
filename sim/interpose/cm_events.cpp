#include "sim/interpose/cm_events.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include "sim/interpose/raiser.hpp"

namespace verbstorm::interpose {
namespace {

using faults::Point;

constexpr std::uint32_t bit(rdma_cm_event_type type) {
  return 1U << type;
}
constexpr std::uint32_t every_event = ~0U;
constexpr std::uint32_t connection_events =
    ~(bit(RDMA_CM_EVENT_DEVICE_REMOVAL) | bit(RDMA_CM_EVENT_ADDR_CHANGE) | bit(RDMA_CM_EVENT_ADDR_RESOLVED) |
      bit(RDMA_CM_EVENT_ROUTE_RESOLVED));

bool on_iwarp(const rdma_cm_id* id) {
  return id->verbs != nullptr && id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

int usual_status(rdma_cm_event_type type, const rdma_cm_id* id) {
  constexpr int rejected_by_consumer = 28;
  switch (type) {
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_MULTICAST_ERROR:
      return -ETIMEDOUT;
    case RDMA_CM_EVENT_CONNECT_ERROR:
      return -EPROTO;
    case RDMA_CM_EVENT_REJECTED:
      return on_iwarp(id) ? -ECONNREFUSED : rejected_by_consumer;
    default:
      return 0;
  }
}

rdma_cm_event make_event(rdma_cm_id* id, rdma_cm_event_type type, std::optional<int> status) {
  rdma_cm_event event{.id = id, .event = type, .status = status.value_or(usual_status(type, id))};
  if (type == RDMA_CM_EVENT_REJECTED && !on_iwarp(id)) {
    static constexpr std::array<char, 148> padding{};  // A rejection always carries its whole field.
    event.param.conn.private_data = padding.data();
    event.param.conn.private_data_len = padding.size();
  }
  return event;
}

bool needs_device(Op op) {
  constexpr std::array ops = {Op::rdma_set_option,    Op::rdma_bind_addr,  Op::rdma_resolve_addr,
                              Op::rdma_resolve_route, Op::rdma_create_qp,  Op::rdma_create_qp_ex,
                              Op::rdma_init_qp_attr,  Op::rdma_connect,    Op::rdma_establish,
                              Op::rdma_listen,        Op::rdma_accept,     Op::rdma_reject,
                              Op::rdma_notify,        Op::rdma_disconnect, Op::rdma_join_multicast};
  return std::ranges::find(ops, op) != ops.end();
}

}  // namespace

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
      call.injected = true;
      return call.answer(call, 0);
    }

    rdma_cm_event* event = nullptr;
    std::get<1>(call.mutable_args<Op::rdma_get_cm_event>()) = &event;
    bench_.forward(call);
    std::get<1>(call.mutable_args<Op::rdma_get_cm_event>()) = fetched;
    if (call.error != 0) return;
    follow(*event, call.nested);
    if (!take(*event)) {
      *fetched = event;
      return;
    }
    bench_.in_provider(Depth::inside_librdmacm, [&] { bench_.provider.rdma_ack_cm_event(event); });
  }
}

// Keeps up with what the provider knows.
void CmEvents::follow(const rdma_cm_event& event, bool nested) {
  IdState* state = connections_.find(event.id);
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    const IdState* listener = connections_.find(event.listen_id);
    connections_.add(event.id, listener != nullptr && listener->synchronous);
  } else if (state == nullptr) {
    if (nested) connections_.add(event.id, true);  // rdma_create_ep makes its id without a symbol.
  } else if (event.event == RDMA_CM_EVENT_ESTABLISHED) {
    state->connected = event.id->qp_type != IBV_QPT_UD;
  } else if (event.event == RDMA_CM_EVENT_DISCONNECTED || event.event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
    state->connected = false;
  }
}

bool CmEvents::take(const rdma_cm_event& event) {
  const IdState* owner = connections_.find(owner_of(event));
  // Its destroy has begun, and waits for this ack: the program's, unless the program never saw the id.
  if (owner == nullptr) return std::ranges::find(buried_, event.id) != buried_.end();
  if ((owner->silenced & bit(event.event)) != 0) {
    orphan(event);
    return true;
  }

  const Victim victim{Point::event(event.event), bench_.checker.subject(owner->id)};
  injector_.visit(victim);
  const Strikes strikes = injector_.triggers().match(victim.point, victim.subject.label,
                                                     [](const auto& action) { return !is_raise(action); });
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
    queue_.push(event, std::move(gates));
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

void CmEvents::replace(const rdma_cm_event& original, const faults::BecomeEvent& become, Gates gates) {
  orphan(original);
  IdState& state = *connections_.find(owner_of(original));
  rdma_cm_event event = make_event(state.id, become.event, become.status);
  switch (become.event) {
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return remove_device(state.id, become.status, gates);
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
      if (original.event != become.event) state.withheld = original.event;
      pretending_ = true;
      break;
    case RDMA_CM_EVENT_MULTICAST_ERROR:
      event.param.ud.private_data = original.param.ud.private_data;  // The context of the join.
      break;
    case RDMA_CM_EVENT_ADDR_CHANGE:
      break;
    case RDMA_CM_EVENT_DISCONNECTED:
      fail_connection(original, bit(RDMA_CM_EVENT_DISCONNECTED));
      break;
    default:
      fail_connection(original, connection_events);
  }
  queue_.push(event, std::move(gates));
}

void CmEvents::fail_connection(const rdma_cm_event& original, std::uint32_t silenced) {
  rdma_cm_id* id = original.id;
  connections_.find(id)->silenced |= silenced;
  pretending_ = true;
  if (original.event == RDMA_CM_EVENT_CONNECT_RESPONSE) {
    connections_.intervene(Depth::inside_librdmacm, [&] { bench_.provider.rdma_reject(id, nullptr, 0); });
  } else {
    connections_.disconnect(std::array{id});
  }
}

void CmEvents::remove_device(rdma_cm_id* id, std::optional<int> status, const Gates& gates) {
  pretending_ = true;
  std::vector<rdma_cm_id*> ids;
  if (id->verbs != nullptr) ids = connections_.ids_on(id->verbs);
  std::erase(ids, id);
  ids.insert(ids.begin(), id);
  std::erase_if(ids, [&](const rdma_cm_id* each) {
    return connections_.find(each)->silenced == every_event || each->channel == nullptr;
  });
  for (const rdma_cm_id* each : ids) {
    IdState& state = *connections_.find(each);
    state.removed = true;
    state.silenced = every_event;
  }
  connections_.disconnect(ids);
  for (rdma_cm_id* each : ids) queue_.push(make_event(each, RDMA_CM_EVENT_DEVICE_REMOVAL, status), gates);
}

bool CmEvents::can_raise(rdma_cm_event_type type, const IdState& state) {
  if (state.id->channel == nullptr || state.id->verbs == nullptr || state.silenced == every_event)
    return false;
  return state.connected || type == RDMA_CM_EVENT_ADDR_CHANGE || type == RDMA_CM_EVENT_DEVICE_REMOVAL;
}

void CmEvents::raise(const faults::RaiseEvent& raise, rdma_cm_id* id) {
  if (raise.event == RDMA_CM_EVENT_DEVICE_REMOVAL) return remove_device(id, raise.status, {});
  if (raise.event != RDMA_CM_EVENT_ADDR_CHANGE) {
    connections_.find(id)->silenced |= bit(RDMA_CM_EVENT_DISCONNECTED) | bit(raise.event);
    connections_.disconnect(std::array{id});
  }
  queue_.push(make_event(id, raise.event, raise.status));
}

void CmEvents::ack(Invocation& call) {
  if (queue_.ack(std::get<0>(call.args<Op::rdma_ack_cm_event>()))) {
    call.answer(call, 0);
  } else {
    bench_.forward(call);
  }
}

void CmEvents::migrate(Invocation& call) {
  const bool synchronous = std::get<1>(call.args<Op::rdma_migrate_id>()) == nullptr;
  bench_.forward(call);
  IdState* state = connections_.find(call.id);
  if (call.error != 0 || state == nullptr) return;
  state->synchronous = synchronous;
  queue_.migrated(call.id);
  queue_.await_acks(call.id);
}

bool CmEvents::pretend(Invocation& call) {
  IdState* state = pretending_ ? connections_.find(call.id) : nullptr;
  if (state == nullptr) return false;
  const bool no_address = state->withheld == RDMA_CM_EVENT_ADDR_RESOLVED;
  const bool too_early =
      state->withheld && (call.op == Op::rdma_resolve_route || call.op == Op::rdma_connect);
  // There was never a connection, and no event will come.
  const bool nothing_to_end =
      call.op == Op::rdma_disconnect && state->synchronous && state->silenced == connection_events;
  if (state->removed && needs_device(call.op)) {
    call.answer(call, ENXIO);
  } else if (state->withheld && call.op == (no_address ? Op::rdma_resolve_addr : Op::rdma_resolve_route)) {
    resolve_again(call, *state);
  } else if (too_early || nothing_to_end) {
    call.answer(call, EINVAL);
  } else {
    return false;
  }
  return true;
}

void CmEvents::resolve_again(Invocation& call, IdState& state) {
  rdma_cm_id* id = state.id;
  const bool synchronous = state.synchronous;
  const rdma_cm_event resolved = make_event(id, *std::exchange(state.withheld, std::nullopt), 0);
  if (!take(resolved)) queue_.push(resolved);
  int error = 0;
  if (synchronous && bench_.real) {
    // What the library does for such an id, through the same symbols.
    bench_.in_provider(Depth::inside_librdmacm, [&] {
      if (id->event != nullptr) ::rdma_ack_cm_event(std::exchange(id->event, nullptr));
      error = ::rdma_get_cm_event(id->channel, &id->event) != 0 ? errno : std::abs(id->event->status);
    });
  }
  call.answer(call, error);
}

void CmEvents::retire(rdma_cm_id* id) {
  if (connections_.find(id) == nullptr) return;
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
