#include "sim/faults/catalogue.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

namespace verbstorm::faults {
namespace {

template <auto... values>
constexpr std::array list = {values...};

// A device can go, or lose its address, whatever an id is waiting for.
template <auto... values>
constexpr auto or_device = list<values..., RDMA_CM_EVENT_DEVICE_REMOVAL, RDMA_CM_EVENT_ADDR_CHANGE>;

bool is_one_of(Point point, std::initializer_list<Op> ops) {
  return point.kind == Point::Kind::call && std::ranges::find(ops, point.op()) != ops.end();
}

std::span<const int> call_failures(Op op) {
  switch (op) {
    case Op::ibv_free_device_list:
    case Op::ibv_get_device_name:
    case Op::ibv_get_device_guid:
    case Op::ibv_ack_async_event:
    case Op::ibv_ack_cq_events:
    case Op::ibv_qp_to_qp_ex:
    case Op::ibv_end_poll:
    case Op::ibv_wr_start:
    case Op::ibv_wr_abort:
    case Op::rdma_free_devices:
    case Op::rdma_destroy_event_channel:
    case Op::rdma_destroy_ep:
    case Op::rdma_destroy_qp:
    case Op::rdma_destroy_srq:
      return {};
    case Op::ibv_open_device:
    case Op::ibv_create_comp_channel:
    case Op::rdma_create_event_channel:
      return list<EMFILE, ENOMEM>;
    case Op::ibv_query_device:
    case Op::ibv_query_port:
    case Op::ibv_query_gid:
    case Op::ibv_query_pkey:
    case Op::ibv_query_qp:
    case Op::ibv_query_srq:
    case Op::ibv_poll_cq:
    case Op::ibv_start_poll:
    case Op::ibv_next_poll:
    case Op::ibv_req_notify_cq:
      return list<EIO>;
    case Op::ibv_get_async_event:
    case Op::ibv_get_cq_event:
      return list<EINTR>;
    case Op::rdma_get_cm_event:
      return list<ENOMEM, EINTR>;
    case Op::ibv_reg_mr:
    case Op::ibv_rereg_mr:
      return list<ENOMEM, EFAULT>;
    case Op::ibv_modify_qp:
      return list<EINVAL, ETIMEDOUT>;
    case Op::rdma_bind_addr:
      return list<EADDRINUSE, EADDRNOTAVAIL, ENODEV>;
    case Op::rdma_listen:
      return list<EADDRINUSE, ENOMEM>;
    case Op::rdma_resolve_addr:
      return list<ENETUNREACH, EADDRNOTAVAIL, ENODEV, ENOMEM>;
    case Op::rdma_resolve_route:
      return list<ENETUNREACH, ENODEV, ENOMEM>;
    case Op::rdma_connect:
      return list<ENOMEM, ECONNREFUSED, EINVAL>;
    case Op::rdma_accept:
      return list<ENOMEM, ECONNRESET, EINVAL>;
    case Op::rdma_reject:
    case Op::rdma_disconnect:
    case Op::rdma_establish:
    case Op::rdma_notify:
    case Op::rdma_set_option:
    case Op::rdma_init_qp_attr:
      return list<EINVAL>;
    default:
      if (releases(Point::call(op))) return list<EIO, EBUSY>;
      return list<ENOMEM>;
  }
}

// The errors that belong to the step itself, as opposed to what can happen at any time.
std::span<const rdma_cm_event_type> own_errors(Point point) {
  if (point.kind != Point::Kind::event) return {};
  switch (point.event_type()) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
    case RDMA_CM_EVENT_MULTICAST_JOIN:
      return event_replacements(point).first(1);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
    case RDMA_CM_EVENT_ESTABLISHED:
      return event_replacements(point).first(3);
    default:
      return {};
  }
}

std::span<const ibv_wc_status> usual_statuses(Point point) {
  if (point.kind != Point::Kind::completion) return {};
  return status_replacements(point).first(point.queue() == Point::Queue::receive ? 2 : 3);
}

}  // namespace

std::span<const int> failures(Point point) {
  if (point.kind == Point::Kind::alloc) return list<ENOMEM>;
  if (point.kind == Point::Kind::call) return call_failures(point.op());
  return {};
}

bool can_fail(Point point) {
  return !failures(point).empty();
}

bool is_post(Point point) {
  return is_one_of(point, {Op::ibv_post_send, Op::ibv_post_recv, Op::ibv_post_srq_recv});
}

bool releases(Point point) {
  return is_one_of(point, {Op::ibv_free_device_list, Op::ibv_close_device,     Op::ibv_ack_async_event,
                           Op::ibv_dealloc_pd,       Op::ibv_dereg_mr,         Op::ibv_destroy_comp_channel,
                           Op::ibv_destroy_cq,       Op::ibv_ack_cq_events,    Op::ibv_destroy_srq,
                           Op::ibv_destroy_qp,       Op::ibv_destroy_ah,       Op::ibv_detach_mcast,
                           Op::ibv_dealloc_mw,       Op::rdma_free_devices,    Op::rdma_destroy_event_channel,
                           Op::rdma_destroy_id,      Op::rdma_destroy_ep,      Op::rdma_destroy_qp,
                           Op::rdma_destroy_srq,     Op::rdma_leave_multicast, Op::rdma_ack_cm_event});
}

std::span<const rdma_cm_event_type> event_replacements(Point point) {
  if (point.kind != Point::Kind::event) return {};
  switch (point.event_type()) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
    case RDMA_CM_EVENT_ADDR_ERROR:
      return or_device<RDMA_CM_EVENT_ADDR_ERROR>;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
    case RDMA_CM_EVENT_ROUTE_ERROR:
      return or_device<RDMA_CM_EVENT_ROUTE_ERROR>;
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
    case RDMA_CM_EVENT_ESTABLISHED:
      return or_device<RDMA_CM_EVENT_REJECTED, RDMA_CM_EVENT_UNREACHABLE, RDMA_CM_EVENT_CONNECT_ERROR,
                       RDMA_CM_EVENT_DISCONNECTED, RDMA_CM_EVENT_TIMEWAIT_EXIT>;
    case RDMA_CM_EVENT_REJECTED:
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
      return or_device<RDMA_CM_EVENT_REJECTED, RDMA_CM_EVENT_UNREACHABLE, RDMA_CM_EVENT_CONNECT_ERROR>;
    case RDMA_CM_EVENT_DISCONNECTED:
      return or_device<RDMA_CM_EVENT_DISCONNECTED, RDMA_CM_EVENT_TIMEWAIT_EXIT>;
    case RDMA_CM_EVENT_MULTICAST_JOIN:
    case RDMA_CM_EVENT_MULTICAST_ERROR:
      return or_device<RDMA_CM_EVENT_MULTICAST_ERROR>;
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return {};
    default:
      return or_device<>;
  }
}

std::span<const ibv_wc_status> status_replacements(Point point) {
  if (point.kind != Point::Kind::completion) return {};
  if (point.queue() == Point::Queue::receive) {
    return list<IBV_WC_WR_FLUSH_ERR, IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_PROT_ERR, IBV_WC_LOC_QP_OP_ERR,
                IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_ABORT_ERR, IBV_WC_FATAL_ERR, IBV_WC_GENERAL_ERR,
                IBV_WC_LOC_ACCESS_ERR>;
  }
  return list<IBV_WC_RETRY_EXC_ERR, IBV_WC_RNR_RETRY_EXC_ERR, IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_OP_ERR,
              IBV_WC_REM_INV_REQ_ERR, IBV_WC_WR_FLUSH_ERR, IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_PROT_ERR,
              IBV_WC_LOC_QP_OP_ERR, IBV_WC_MW_BIND_ERR, IBV_WC_BAD_RESP_ERR, IBV_WC_RESP_TIMEOUT_ERR,
              IBV_WC_REM_ABORT_ERR, IBV_WC_FATAL_ERR, IBV_WC_GENERAL_ERR, IBV_WC_LOC_ACCESS_ERR>;
}

bool can_raise(Point point) {
  if (point.kind == Point::Kind::event || point.kind == Point::Kind::completion) return true;
  return is_one_of(
      point, {Op::ibv_create_qp,      Op::ibv_create_qp_ex,  Op::ibv_modify_qp,      Op::ibv_query_qp,
              Op::ibv_post_send,      Op::ibv_post_recv,     Op::ibv_bind_mw,        Op::ibv_wr_complete,
              Op::rdma_bind_addr,     Op::rdma_resolve_addr, Op::rdma_resolve_route, Op::rdma_create_qp,
              Op::rdma_create_qp_ex,  Op::rdma_connect,      Op::rdma_establish,     Op::rdma_listen,
              Op::rdma_accept,        Op::rdma_reject,       Op::rdma_notify,        Op::rdma_disconnect,
              Op::rdma_join_multicast});
}

std::span<const rdma_cm_event_type> raisable_cm_events() {
  return or_device<RDMA_CM_EVENT_DISCONNECTED, RDMA_CM_EVENT_TIMEWAIT_EXIT>;
}

std::span<const ibv_event_type> raisable_async_events() {
  return list<IBV_EVENT_QP_FATAL, IBV_EVENT_QP_REQ_ERR, IBV_EVENT_QP_ACCESS_ERR, IBV_EVENT_CQ_ERR,
              IBV_EVENT_DEVICE_FATAL, IBV_EVENT_PORT_ERR, IBV_EVENT_PORT_ACTIVE, IBV_EVENT_COMM_EST,
              IBV_EVENT_SQ_DRAINED, IBV_EVENT_PATH_MIG, IBV_EVENT_PATH_MIG_ERR, IBV_EVENT_LID_CHANGE,
              IBV_EVENT_PKEY_CHANGE, IBV_EVENT_SM_CHANGE, IBV_EVENT_GID_CHANGE, IBV_EVENT_CLIENT_REREGISTER,
              IBV_EVENT_SRQ_ERR, IBV_EVENT_SRQ_LIMIT_REACHED, IBV_EVENT_QP_LAST_WQE_REACHED>;
}

std::vector<Action> plausible_actions(Point point) {
  std::vector<Action> actions;
  if (releases(point)) return actions;
  for (const int error : failures(point)) actions.emplace_back(Fail{error});
  if (is_post(point)) {
    for (const std::uint32_t posted : {1U, 2U}) actions.emplace_back(Fail{ENOMEM, posted});
  }
  for (const auto event : event_replacements(point)) actions.emplace_back(BecomeEvent{event, {}});
  for (const auto status : status_replacements(point)) actions.emplace_back(BecomeStatus{status});
  if (point.kind == Point::Kind::event && point.event_type() != RDMA_CM_EVENT_DEVICE_REMOVAL) {
    actions.emplace_back(Drop{});
  }
  if (can_raise(point)) {
    actions.emplace_back(RaiseQpError{});
    for (const auto event : raisable_cm_events()) actions.emplace_back(RaiseEvent{event, {}});
    for (const auto event : raisable_async_events()) actions.emplace_back(RaiseAsync{event});
  }
  return actions;
}

std::vector<Fault> sweep_faults(std::span<const Visit> visits) {
  std::vector<Fault> faults;
  for (const Visit& visit : visits) {
    const auto add = [&](Action action) {
      faults.push_back({visit.at, visit.label.side, visit.label.path, {}, {visit.nth, visit.nth}, action});
    };
    if (can_fail(visit.at) && !releases(visit.at)) add(Fail{failures(visit.at).front()});
    for (const auto event : own_errors(visit.at)) add(BecomeEvent{event, {}});
    for (const auto status : usual_statuses(visit.at)) add(BecomeStatus{status});
  }
  return faults;
}

}  // namespace verbstorm::faults
