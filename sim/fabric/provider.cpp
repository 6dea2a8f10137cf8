// The tables through which a program reaches the fabric.

#include <algorithm>

#include "sim/fabric/cm/cm.hpp"
#include "sim/fabric/entry.hpp"
#include "sim/fabric/fabric.hpp"

namespace verbstorm::fabric {

World* current_world = nullptr;

namespace {

template <auto function>
constexpr Entry<function> verb;
template <auto function>
constexpr Entry<function, Convention::minus_one> cm;

template <typename... Arguments>
int unsupported(World& /*world*/, Arguments... /*arguments*/) {
  return EOPNOTSUPP;
}

// No QP here is an extended one.
ibv_qp_ex* to_extended(ibv_qp* /*qp*/) {
  return nullptr;
}

Signal* signal_behind(int descriptor) {
  if (current_world == nullptr) return nullptr;
  const auto found = std::ranges::find(current_world->signals, descriptor, &Signal::descriptor);
  return found != current_world->signals.end() ? *found : nullptr;
}

WaitQueue* would_sleep_on(int descriptor) {
  Signal* signal = signal_behind(descriptor);
  if (signal == nullptr || signal->ready || current_world->environment.is_nonblocking(descriptor))
    return nullptr;
  return &signal->readers;
}

bool is_readable(int descriptor) {
  const Signal* signal = signal_behind(descriptor);
  return signal != nullptr && signal->ready;
}

constexpr Provider table{
    .ibv_get_device_list = verb<get_device_list>,
    .ibv_free_device_list = verb<free_list>,
    .ibv_get_device_name = verb<get_device_name>,
    .ibv_get_device_guid = verb<get_device_guid>,
    .ibv_get_device_index = Entry<get_device_index, Convention::count>(),
    .ibv_open_device = verb<open_device>,
    .ibv_close_device = cm<close_device>,
    .ibv_query_device = verb<query_device>,
    .ibv_query_port = verb<query_port_compat>,
    .ibv_query_gid = cm<query_gid>,
    ._ibv_query_gid_ex = verb<query_gid_ex>,
    ._ibv_query_gid_table = verb<query_gid_table>,
    .ibv_query_gid_type = cm<query_gid_type>,
    .ibv_query_pkey = cm<query_pkey>,
    .ibv_get_pkey_index = Entry<get_pkey_index, Convention::count>(),
    .ibv_get_async_event = cm<get_async_event>,
    .ibv_ack_async_event = verb<ack_async_event>,
    .ibv_alloc_pd = verb<alloc_pd>,
    .ibv_dealloc_pd = verb<dealloc_pd>,
    .ibv_reg_mr = verb<reg_mr>,
    .ibv_reg_mr_iova = verb<reg_mr_iova>,
    .ibv_reg_mr_iova2 = verb<reg_mr_iova>,
    .ibv_rereg_mr = cm<rereg_mr>,  // -1 is IBV_REREG_MR_ERR_INPUT: the region is as it was.
    .ibv_dereg_mr = verb<dereg_mr>,
    .ibv_create_comp_channel = verb<create_comp_channel>,
    .ibv_destroy_comp_channel = verb<destroy_comp_channel>,
    .ibv_create_cq = verb<create_cq>,
    .ibv_resize_cq = verb<resize_cq>,
    .ibv_destroy_cq = verb<destroy_cq>,
    .ibv_get_cq_event = cm<get_cq_event>,
    .ibv_ack_cq_events = verb<ack_cq_events>,
    .ibv_create_srq = verb<create_srq>,
    .ibv_modify_srq = verb<modify_srq>,
    .ibv_query_srq = verb<query_srq>,
    .ibv_destroy_srq = verb<destroy_srq>,
    .ibv_create_qp = verb<create_qp>,
    .ibv_qp_to_qp_ex = to_extended,
    .ibv_modify_qp = verb<modify_qp>,
    .ibv_query_qp = verb<query_qp>,
    .ibv_destroy_qp = verb<destroy_qp>,
    .ibv_create_ah = verb<create_ah>,
    .ibv_create_ah_from_wc = verb<create_ah_from_wc>,
    .ibv_init_ah_from_wc = cm<init_ah_from_wc>,
    .ibv_destroy_ah = verb<destroy_ah>,
    .ibv_attach_mcast = verb<unsupported<ibv_qp*, const ibv_gid*, std::uint16_t>>,
    .ibv_detach_mcast = verb<unsupported<ibv_qp*, const ibv_gid*, std::uint16_t>>,
    .rdma_get_devices = verb<get_devices>,
    .rdma_free_devices = verb<free_list>,
    .rdma_create_event_channel = verb<create_event_channel>,
    .rdma_destroy_event_channel = verb<destroy_event_channel>,
    .rdma_create_id = cm<create_id>,
    .rdma_destroy_id = cm<destroy_id>,
    .rdma_migrate_id = cm<migrate_id>,
    .rdma_set_option = cm<set_option>,
    .rdma_bind_addr = cm<bind_addr>,
    .rdma_resolve_addr = cm<resolve_addr>,
    .rdma_resolve_route = cm<resolve_route>,
    .rdma_create_qp = cm<create_id_qp>,
    .rdma_create_qp_ex = cm<create_id_qp_ex>,
    .rdma_destroy_qp = verb<destroy_id_qp>,
    .rdma_create_srq = cm<create_id_srq>,
    .rdma_destroy_srq = verb<destroy_id_srq>,
    .rdma_init_qp_attr = cm<init_qp_attr>,
    .rdma_connect = cm<connect>,
    .rdma_establish = cm<establish>,
    .rdma_listen = cm<listen>,
    .rdma_accept = cm<accept>,
    .rdma_reject = cm<reject>,
    .rdma_notify = cm<notify>,
    .rdma_disconnect = cm<disconnect>,
    .rdma_join_multicast = cm<unsupported<rdma_cm_id*, sockaddr*, void*>>,
    .rdma_leave_multicast = cm<unsupported<rdma_cm_id*, sockaddr*>>,
    .rdma_get_cm_event = cm<get_cm_event>,
    .rdma_ack_cm_event = cm<ack_cm_event>,
    .would_sleep_on = would_sleep_on,
    .is_readable = is_readable,
    .send_disconnect = cm<send_disconnect>,
};

}  // namespace

void fill_tables(Context& context) {
  context.query_port = verb<query_port>;
  ibv_context_ops& ops = context.context.ops;
  ops.alloc_mw = verb<alloc_mw>;
  ops.bind_mw = verb<bind_mw>;
  ops.dealloc_mw = verb<dealloc_mw>;
  ops.poll_cq = Entry<poll_cq, Convention::count>();
  ops.req_notify_cq = verb<req_notify_cq>;
  ops.post_srq_recv = verb<post_srq_recv>;
  ops.post_send = verb<post_send>;
  ops.post_recv = verb<post_recv>;
}

}  // namespace verbstorm::fabric

const verbstorm::Provider& verbstorm::Fabric::provider() {
  return fabric::table;
}
