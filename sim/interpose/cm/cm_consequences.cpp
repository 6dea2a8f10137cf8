// What else happens when a fault makes or changes a CM event. "lib" is rdma-core's librdmacm/cma.c.

#include <algorithm>
#include <array>
#include <cerrno>

#include "sim/interpose/cm/cm_events.hpp"

namespace verbstorm::interpose {
namespace {

// All but those that can come when there is no connection.
constexpr std::uint32_t connection_events =
    ~(1U << RDMA_CM_EVENT_DEVICE_REMOVAL | 1U << RDMA_CM_EVENT_ADDR_CHANGE |
      1U << RDMA_CM_EVENT_ADDR_RESOLVED | 1U << RDMA_CM_EVENT_ROUTE_RESOLVED);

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
      return is_iwarp(id->verbs) ? -ECONNRESET : rejected_by_consumer;  // sw/siw/siw_cm.c: siw_proc_mpareply
    default:
      return 0;
  }
}

rdma_cm_event make_event(rdma_cm_id* id, rdma_cm_event_type type, std::optional<int> status) {
  rdma_cm_event event{.id = id, .event = type, .status = status.value_or(usual_status(type, id))};
  if (type == RDMA_CM_EVENT_REJECTED && !is_iwarp(id->verbs)) {
    static constexpr std::array<char, 148> padding{};  // A rejection always carries its whole field.
    event.param.conn.private_data = padding.data();
    event.param.conn.private_data_len = padding.size();
  }
  return event;
}

bool needs_device(Op op) {
  constexpr std::array ops = {
      Op::rdma_set_option, Op::rdma_bind_addr,    Op::rdma_resolve_addr,   Op::rdma_resolve_route,
      Op::rdma_create_qp,  Op::rdma_create_qp_ex, Op::rdma_init_qp_attr,   Op::rdma_connect,
      Op::rdma_establish,  Op::rdma_listen,       Op::rdma_accept,         Op::rdma_reject,
      Op::rdma_notify,     Op::rdma_disconnect,   Op::rdma_join_multicast, Op::rdma_join_multicast_ex,
      Op::rdma_reject_ece, Op::rdma_create_srq,   Op::rdma_create_srq_ex};
  return std::ranges::find(ops, op) != ops.end();
}

}  // namespace

void CmEvents::replace(const rdma_cm_event& original, const faults::BecomeEvent& become, Gates gates) {
  IdState& state = *connections_.find(owner_of(original));
  rdma_cm_id* id = state.id;
  rdma_cm_event event = make_event(id, become.event, become.status);
  pretending_ = true;
  switch (become.event) {
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      turn_away(original);
      if (connections_.find(id) == nullptr) return;
      return remove_device(id, become.status, gates);
    case RDMA_CM_EVENT_ADDR_CHANGE:  // It is news of its own, and ends nothing (core/cma.c:
                                     // cma_netdev_change).
      queue_.push(event, gates);
      return queue_original(original, std::move(gates));
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
      if (original.event != become.event) state.withheld = original.event;
      // lib learns the device only from ADDR_RESOLVED, or from a bind.
      if (original.event == RDMA_CM_EVENT_ADDR_RESOLVED && !state.bound) {
        state.hidden_device = std::exchange(id->verbs, nullptr);
        state.hidden_pd = std::exchange(id->pd, nullptr);
      }
      break;
    case RDMA_CM_EVENT_MULTICAST_ERROR:
      event.param.ud.private_data = original.param.ud.private_data;  // The context of the join.
      break;
    case RDMA_CM_EVENT_DISCONNECTED:
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
      // Only the accepting side can hear of the end first, when the peer's RTU is lost (core/cm.c:
      // cm_dreq_handler).
      if (original.event == RDMA_CM_EVENT_ESTABLISHED && (!state.passive || is_iwarp(id->verbs)))
        queue_original(original, gates);
      state.ended = false;
      return end_connection(id, become.event, become.status, gates);
    default:
      if (!gates.empty()) suspend_completions(event);
      fail_connect(original, become.event);
  }
  queue_.push(event, std::move(gates));
}

// lib moves the QP to the error state for REJECTED and CONNECT_ERROR, and leaves it alone for UNREACHABLE.
void CmEvents::fail_connect(const rdma_cm_event& original, rdma_cm_event_type type) {
  rdma_cm_id* id = original.id;
  connections_.find(id)->silenced |= connection_events;
  if (original.event == RDMA_CM_EVENT_CONNECT_RESPONSE)
    return connections_.intervene(Depth::inside_librdmacm,
                                  [&] { bench_.provider.rdma_reject(id, nullptr, 0); });
  const bool flushes = type != RDMA_CM_EVENT_UNREACHABLE;
  connections_.disconnect(std::array{id}, flushes ? Connections::Qps::flush : Connections::Qps::spare);
  if (const QpState* qp = flushes && connections_.find(id) != nullptr ? connections_.qp_of(id) : nullptr)
    connections_.move_to_error(std::array{qp->qp});
}

// DISCONNECTED, unless the id has had it, and then TIMEWAIT_EXIT if that is `last`. Outside iWARP, neither
// the kernel nor lib touches the QP of the side that is told.
void CmEvents::end_connection(rdma_cm_id* id, rdma_cm_event_type last, std::optional<int> status,
                              const Gates& gates) {
  IdState& state = *connections_.find(id);
  const bool told = std::exchange(state.ended, true);
  const bool timewait = last == RDMA_CM_EVENT_TIMEWAIT_EXIT && !is_iwarp(id->verbs);
  state.silenced |= bit(RDMA_CM_EVENT_DISCONNECTED) | bit(last);
  connections_.disconnect(std::array{id}, Connections::Qps::spare);
  if (connections_.find(id) == nullptr) return;
  if (!told) queue_.push(make_event(id, RDMA_CM_EVENT_DISCONNECTED, timewait ? 0 : status), gates);
  if (timewait) queue_.push(make_event(id, last, status), gates);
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
  connections_.disconnect(ids, Connections::Qps::flush);
  for (rdma_cm_id* each : ids) {
    const IdState* state = connections_.find(each);
    if (state != nullptr && !state->unaccepted)
      queue_.push(make_event(each, RDMA_CM_EVENT_DEVICE_REMOVAL, status), gates);
  }
}

bool CmEvents::can_raise(rdma_cm_event_type type, const IdState& state) {
  const rdma_cm_id* id = state.id;
  if (id->channel == nullptr || id->verbs == nullptr || state.unaccepted || (state.silenced & bit(type)) != 0)
    return false;
  if (type == RDMA_CM_EVENT_TIMEWAIT_EXIT && state.ended) return !is_iwarp(id->verbs);
  return state.connected || type == RDMA_CM_EVENT_ADDR_CHANGE || type == RDMA_CM_EVENT_DEVICE_REMOVAL;
}

void CmEvents::raise(const faults::RaiseEvent& raise, rdma_cm_id* id) {
  if (raise.event == RDMA_CM_EVENT_DEVICE_REMOVAL) return remove_device(id, raise.status, {});
  if (raise.event != RDMA_CM_EVENT_ADDR_CHANGE) return end_connection(id, raise.event, raise.status, {});
  queue_.push(make_event(id, raise.event, raise.status));
}

bool CmEvents::never_connected(const rdma_cm_id* id) {
  const IdState* state = connections_.find(id);
  return state != nullptr && state->silenced == connection_events;
}

bool CmEvents::pretend(Invocation& call) {
  IdState* state = pretending_ ? connections_.find(call.id) : nullptr;
  if (state == nullptr) return false;
  const bool no_address = state->withheld == RDMA_CM_EVENT_ADDR_RESOLVED;
  const bool too_early =
      state->withheld && (call.op == Op::rdma_resolve_route || call.op == Op::rdma_connect);
  if (state->removed && needs_device(call.op)) {
    call.answer(call, ENXIO);
  } else if (state->withheld && call.op == (no_address ? Op::rdma_resolve_addr : Op::rdma_resolve_route)) {
    resolve_again(*state);
    call.answer(call, 0);
  } else if (too_early) {
    call.answer(call, EINVAL);
  } else {
    return false;
  }
  call.injected = true;
  return true;
}

void CmEvents::resolve_again(IdState& state) {
  if (state.hidden_device != nullptr) {
    state.id->verbs = std::exchange(state.hidden_device, nullptr);
    state.id->pd = state.hidden_pd;
  }
  const rdma_cm_event resolved = make_event(state.id, *std::exchange(state.withheld, std::nullopt), 0);
  if (!take(resolved)) queue_.push(resolved);
}

}  // namespace verbstorm::interpose
