// The sources are rdma-core 44 ("lib" is its librdmacm/cma.c), and Linux 6.12 under drivers/infiniband.

#include "sim/faults/catalogue.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

namespace verbstorm::faults {
namespace {

template <auto... values>
constexpr std::array list = {values...};

// A device can go, or lose its address, whatever an id is waiting for (core/cma.c: cma_process_remove,
// cma_netdev_change).
template <auto... values>
constexpr auto or_device = list<values..., RDMA_CM_EVENT_DEVICE_REMOVAL, RDMA_CM_EVENT_ADDR_CHANGE>;

bool is_one_of(Point point, std::initializer_list<Op> ops) {
  return point.kind == Point::Kind::call && std::ranges::find(ops, point.op()) != ops.end();
}

std::span<const int> call_failures(Op op) {
  switch (op) {
    // These return nothing, or nothing that could mean a failure.
    case Op::ibv_free_device_list:
    case Op::ibv_get_device_name:
    case Op::ibv_get_device_guid:
    case Op::ibv_get_device_index:
    case Op::ibv_ack_async_event:
    case Op::ibv_ack_cq_events:
    case Op::ibv_unimport_pd:
    case Op::ibv_unimport_mr:
    case Op::ibv_qp_to_qp_ex:
    case Op::ibv_query_qp_data_in_order:
    case Op::ibv_end_poll:
    case Op::ibv_wr_start:
    case Op::ibv_wr_abort:
    case Op::rdma_free_devices:
    case Op::rdma_destroy_event_channel:
    case Op::rdma_destroy_ep:
    case Op::rdma_destroy_qp:
    case Op::rdma_destroy_srq:
    // lib only copies a field.
    case Op::rdma_set_local_ece:
    case Op::rdma_get_remote_ece:
      return {};
    // Each opens a descriptor.
    case Op::ibv_open_device:
    case Op::ibv_create_comp_channel:
    case Op::rdma_create_event_channel:
      return list<EMFILE, ENOMEM>;
    // A command on a device that has gone (core/uverbs_main.c: ib_uverbs_write), or that its firmware fails.
    // A provider that polls through the kernel (libibverbs/cmd.c: ibv_cmd_poll_cq) fails likewise.
    case Op::ibv_query_device:
    case Op::ibv_query_port:
    case Op::ibv_query_gid:
    case Op::_ibv_query_gid_ex:
    case Op::_ibv_query_gid_table:
    case Op::ibv_query_gid_type:
    case Op::ibv_query_pkey:
    case Op::ibv_get_pkey_index:
    case Op::ibv_init_ah_from_wc:
    case Op::ibv_query_qp:
    case Op::ibv_query_srq:
    case Op::ibv_query_ece:
    case Op::ibv_set_ece:
    case Op::ibv_poll_cq:
    case Op::ibv_start_poll:
    case Op::ibv_next_poll:
    case Op::ibv_req_notify_cq:
      return list<EIO>;
    // A signal during the wait (core/uverbs_main.c: ib_uverbs_event_read).
    case Op::ibv_get_async_event:
    case Op::ibv_get_cq_event:
      return list<EINTR>;
    // lib allocates the event first. The wait is in core/ucma.c: ucma_get_event.
    case Op::rdma_get_cm_event:
    case Op::rdma_get_request:
      return list<ENOMEM, EINTR>;
    // The limit on locked memory, and pages that cannot be pinned (core/umem.c: ib_umem_get).
    case Op::ibv_reg_mr:
    case Op::ibv_rereg_mr:
      return list<ENOMEM, EFAULT>;
    // A GID that has gone, and a neighbour that does not answer (core/verbs.c: _ib_modify_qp).
    case Op::ibv_modify_qp:
      return list<EINVAL, ETIMEDOUT>;
    // The neighbour again (libibverbs/neigh.c).
    case Op::ibv_resolve_eth_l2_from_gid:
      return list<ETIMEDOUT>;
    // core/cma.c: cma_get_port, cma_translate_addr, cma_acquire_dev_by_src_ip.
    case Op::rdma_bind_addr:
      return list<EADDRINUSE, EADDRNOTAVAIL, ENODEV>;
    // core/cma.c: cma_check_port, cma_listen_on_dev.
    case Op::rdma_listen:
      return list<EADDRINUSE, ENOMEM>;
    // core/addr.c: rdma_resolve_ip looks the route up before it returns. The others are from the bind.
    case Op::rdma_resolve_addr:
      return list<ENETUNREACH, EADDRNOTAVAIL, ENODEV, ENOMEM>;
    // core/cma.c: cma_resolve_iboe_route, cma_query_ib_route.
    case Op::rdma_resolve_route:
      return list<ENETUNREACH, ENODEV, ENOMEM>;
    // core/cma.c: cma_connect_ib. siw makes its TCP connection inside the call (sw/siw/siw_cm.c).
    case Op::rdma_connect:
      return list<ENOMEM, ECONNREFUSED, EINVAL>;
    // core/cm.c: ib_send_cm_rep. siw finds that the peer has left (sw/siw/siw_cm.c: siw_accept).
    case Op::rdma_accept:
      return list<ENOMEM, ECONNRESET, EINVAL>;
    // The id has lost its device or changed its state meanwhile (core/ucma.c: ucma_get_ctx_dev; core/cm.c).
    case Op::rdma_reject:
    case Op::rdma_reject_ece:
    case Op::rdma_disconnect:
    case Op::rdma_establish:
    case Op::rdma_notify:
    case Op::rdma_set_option:
    case Op::rdma_init_qp_attr:
      return list<EINVAL>;
    default:
      // A device that has gone, and an object that is in use (core/rdma_core.c).
      if (releases(Point::call(op))) return list<EIO, EBUSY>;
      // The rest allocate. So does a post, where it goes through the kernel (core/uverbs_cmd.c).
      return list<ENOMEM>;
  }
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
                           Op::rdma_destroy_srq,     Op::rdma_leave_multicast, Op::rdma_ack_cm_event,
                           Op::ibv_unimport_pd,      Op::ibv_unimport_mr});
}

std::span<const rdma_cm_event_type> event_replacements(Point point) {
  if (point.kind != Point::Kind::event) return {};
  switch (point.event_type()) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:  // core/cma.c: addr_handler
    case RDMA_CM_EVENT_ADDR_ERROR:
      return or_device<RDMA_CM_EVENT_ADDR_ERROR>;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:  // core/cma.c: cma_query_handler
    case RDMA_CM_EVENT_ROUTE_ERROR:
      return or_device<RDMA_CM_EVENT_ROUTE_ERROR>;
    // core/cma.c: cma_ib_handler, cma_iw_handler. lib makes CONNECT_ERROR of a QP that it cannot move.
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
    case RDMA_CM_EVENT_ESTABLISHED:
      return or_device<RDMA_CM_EVENT_REJECTED, RDMA_CM_EVENT_UNREACHABLE, RDMA_CM_EVENT_CONNECT_ERROR,
                       RDMA_CM_EVENT_DISCONNECTED, RDMA_CM_EVENT_TIMEWAIT_EXIT>;
    case RDMA_CM_EVENT_REJECTED:
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
      return or_device<RDMA_CM_EVENT_REJECTED, RDMA_CM_EVENT_UNREACHABLE, RDMA_CM_EVENT_CONNECT_ERROR>;
    case RDMA_CM_EVENT_DISCONNECTED:  // core/cm.c: cm_dreq_handler, cm_timewait_handler
      return or_device<RDMA_CM_EVENT_DISCONNECTED, RDMA_CM_EVENT_TIMEWAIT_EXIT>;
    case RDMA_CM_EVENT_MULTICAST_JOIN:  // core/cma.c: cma_make_mc_event
    case RDMA_CM_EVENT_MULTICAST_ERROR:
      return or_device<RDMA_CM_EVENT_MULTICAST_ERROR>;
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return {};
    default:
      return or_device<>;
  }
}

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

// The InfiniBand specification's completion statuses (volume 1, 11.6.2). sw/rxe/rxe_comp.c and rxe_resp.c
// give the usual ones, and rdma-core's providers/mlx5/cq.c most of the others.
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
  return is_one_of(point, {Op::ibv_create_qp,       Op::ibv_create_qp_ex,
                           Op::ibv_modify_qp,       Op::ibv_query_qp,
                           Op::ibv_post_send,       Op::ibv_post_recv,
                           Op::ibv_bind_mw,         Op::ibv_wr_complete,
                           Op::rdma_bind_addr,      Op::rdma_resolve_addr,
                           Op::rdma_resolve_route,  Op::rdma_create_qp,
                           Op::rdma_create_qp_ex,   Op::rdma_connect,
                           Op::rdma_establish,      Op::rdma_listen,
                           Op::rdma_accept,         Op::rdma_reject,
                           Op::rdma_notify,         Op::rdma_disconnect,
                           Op::rdma_join_multicast, Op::rdma_join_multicast_ex,
                           Op::rdma_reject_ece});
}

// Those that core/cma.c sends with no call of the program's before them.
std::span<const rdma_cm_event_type> raisable_cm_events() {
  return or_device<RDMA_CM_EVENT_DISCONNECTED, RDMA_CM_EVENT_TIMEWAIT_EXIT>;
}

// From ibv_get_async_event(3).
std::span<const ibv_event_type> raisable_async_events() {
  return list<IBV_EVENT_QP_FATAL, IBV_EVENT_QP_REQ_ERR, IBV_EVENT_QP_ACCESS_ERR, IBV_EVENT_CQ_ERR,
              IBV_EVENT_DEVICE_FATAL, IBV_EVENT_PORT_ERR, IBV_EVENT_PORT_ACTIVE, IBV_EVENT_COMM_EST,
              IBV_EVENT_SQ_DRAINED, IBV_EVENT_PATH_MIG, IBV_EVENT_PATH_MIG_ERR, IBV_EVENT_LID_CHANGE,
              IBV_EVENT_PKEY_CHANGE, IBV_EVENT_SM_CHANGE, IBV_EVENT_GID_CHANGE, IBV_EVENT_CLIENT_REREGISTER,
              IBV_EVENT_SRQ_ERR, IBV_EVENT_SRQ_LIMIT_REACHED, IBV_EVENT_QP_LAST_WQE_REACHED>;
}

std::span<const Action> usual_raises() {
  static constexpr std::array<Action, 12> raises{RaiseEvent{RDMA_CM_EVENT_DEVICE_REMOVAL},
                                                 RaiseEvent{RDMA_CM_EVENT_DISCONNECTED},
                                                 RaiseAsync{IBV_EVENT_QP_FATAL},
                                                 RaiseEvent{RDMA_CM_EVENT_ADDR_CHANGE},
                                                 RaiseEvent{RDMA_CM_EVENT_TIMEWAIT_EXIT},
                                                 RaiseAsync{IBV_EVENT_DEVICE_FATAL},
                                                 RaiseAsync{IBV_EVENT_PORT_ERR},
                                                 RaiseAsync{IBV_EVENT_QP_LAST_WQE_REACHED},
                                                 RaiseAsync{IBV_EVENT_CQ_ERR},
                                                 RaiseAsync{IBV_EVENT_SRQ_ERR},
                                                 RaiseAsync{IBV_EVENT_GID_CHANGE},
                                                 RaiseQpError{}};
  return raises;
}

// Many programs never read asynchronous events, and a QP with nothing posted has nothing to flush.
bool is_silent(const Action& action) {
  return comes_from_outside(action) || std::holds_alternative<Drop>(action) ||
         std::holds_alternative<RaiseQpError>(action) || std::holds_alternative<RaiseAsync>(action);
}

bool is_final(const Action& action) {
  const auto* outage = std::get_if<Outage>(&action);
  return outage != nullptr ? outage->length == never
                           : std::holds_alternative<Crash>(action) || std::holds_alternative<Drop>(action);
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

}  // namespace verbstorm::faults
