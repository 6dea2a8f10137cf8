// The functions that libibverbs and librdmacm export, under their own names.
#include "sim/interpose/convention.hpp"

using verbstorm::Op;
using verbstorm::interpose::current_provider;
using verbstorm::interpose::Parameter;
using verbstorm::interpose::ResultOf;

// The types come from rdma-core's own declarations. Only their number cannot be deduced, and a wrong one
// does not compile.
#define VERBSTORM_PARAMETERS_0(op)
#define VERBSTORM_PARAMETERS_1(op) Parameter<op, 0> a0
#define VERBSTORM_PARAMETERS_2(op) VERBSTORM_PARAMETERS_1(op), Parameter<op, 1> a1
#define VERBSTORM_PARAMETERS_3(op) VERBSTORM_PARAMETERS_2(op), Parameter<op, 2> a2
#define VERBSTORM_PARAMETERS_4(op) VERBSTORM_PARAMETERS_3(op), Parameter<op, 3> a3
#define VERBSTORM_PARAMETERS_5(op) VERBSTORM_PARAMETERS_4(op), Parameter<op, 4> a4
#define VERBSTORM_PARAMETERS_6(op) VERBSTORM_PARAMETERS_5(op), Parameter<op, 5> a5
#define VERBSTORM_ARGUMENTS_0
#define VERBSTORM_ARGUMENTS_1 , a0
#define VERBSTORM_ARGUMENTS_2 , a0, a1
#define VERBSTORM_ARGUMENTS_3 , a0, a1, a2
#define VERBSTORM_ARGUMENTS_4 , a0, a1, a2, a3
#define VERBSTORM_ARGUMENTS_5 , a0, a1, a2, a3, a4
#define VERBSTORM_ARGUMENTS_6 , a0, a1, a2, a3, a4, a5

// The parentheses keep the header's macros of the same names from expanding.
#define VERBSTORM_HOOK(function, arity)                                                        \
  extern "C" __attribute__((visibility("default"))) ResultOf<Op::function>(function)(          \
      VERBSTORM_PARAMETERS_##arity(Op::function)) {                                            \
    if (verbstorm_before_any_call != nullptr) verbstorm_before_any_call();                     \
    return verbstorm::interpose::invoke<Op::function>(                                         \
        current_provider().function, __builtin_return_address(0) VERBSTORM_ARGUMENTS_##arity); \
  }

VERBSTORM_HOOK(ibv_get_device_list, 1)
VERBSTORM_HOOK(ibv_free_device_list, 1)
VERBSTORM_HOOK(ibv_get_device_name, 1)
VERBSTORM_HOOK(ibv_get_device_guid, 1)
VERBSTORM_HOOK(ibv_get_device_index, 1)
VERBSTORM_HOOK(ibv_open_device, 1)
VERBSTORM_HOOK(ibv_import_device, 1)
VERBSTORM_HOOK(ibv_close_device, 1)
VERBSTORM_HOOK(ibv_query_device, 2)
VERBSTORM_HOOK(ibv_query_port, 3)
VERBSTORM_HOOK(ibv_query_gid, 4)
VERBSTORM_HOOK(_ibv_query_gid_ex, 6)
VERBSTORM_HOOK(_ibv_query_gid_table, 5)
VERBSTORM_HOOK(ibv_query_gid_type, 4)
VERBSTORM_HOOK(ibv_query_pkey, 4)
VERBSTORM_HOOK(ibv_get_pkey_index, 3)
VERBSTORM_HOOK(ibv_get_async_event, 2)
VERBSTORM_HOOK(ibv_ack_async_event, 1)
VERBSTORM_HOOK(ibv_alloc_pd, 1)
VERBSTORM_HOOK(ibv_dealloc_pd, 1)
VERBSTORM_HOOK(ibv_import_pd, 2)
VERBSTORM_HOOK(ibv_unimport_pd, 1)
VERBSTORM_HOOK(ibv_reg_mr, 4)
VERBSTORM_HOOK(ibv_reg_mr_iova, 5)
VERBSTORM_HOOK(ibv_reg_mr_iova2, 5)
VERBSTORM_HOOK(ibv_reg_dmabuf_mr, 6)
VERBSTORM_HOOK(ibv_rereg_mr, 6)
VERBSTORM_HOOK(ibv_dereg_mr, 1)
VERBSTORM_HOOK(ibv_import_mr, 2)
VERBSTORM_HOOK(ibv_unimport_mr, 1)
VERBSTORM_HOOK(ibv_import_dm, 2)
VERBSTORM_HOOK(ibv_create_comp_channel, 1)
VERBSTORM_HOOK(ibv_destroy_comp_channel, 1)
VERBSTORM_HOOK(ibv_create_cq, 5)
VERBSTORM_HOOK(ibv_resize_cq, 2)
VERBSTORM_HOOK(ibv_destroy_cq, 1)
VERBSTORM_HOOK(ibv_get_cq_event, 3)
VERBSTORM_HOOK(ibv_ack_cq_events, 2)
VERBSTORM_HOOK(ibv_create_srq, 2)
VERBSTORM_HOOK(ibv_modify_srq, 3)
VERBSTORM_HOOK(ibv_query_srq, 2)
VERBSTORM_HOOK(ibv_destroy_srq, 1)
VERBSTORM_HOOK(ibv_create_qp, 2)
VERBSTORM_HOOK(ibv_qp_to_qp_ex, 1)
VERBSTORM_HOOK(ibv_modify_qp, 3)
VERBSTORM_HOOK(ibv_query_qp, 4)
VERBSTORM_HOOK(ibv_query_qp_data_in_order, 3)
VERBSTORM_HOOK(ibv_query_ece, 2)
VERBSTORM_HOOK(ibv_set_ece, 2)
VERBSTORM_HOOK(ibv_destroy_qp, 1)
VERBSTORM_HOOK(ibv_create_ah, 2)
VERBSTORM_HOOK(ibv_create_ah_from_wc, 4)
VERBSTORM_HOOK(ibv_init_ah_from_wc, 5)
VERBSTORM_HOOK(ibv_resolve_eth_l2_from_gid, 4)
VERBSTORM_HOOK(ibv_destroy_ah, 1)
VERBSTORM_HOOK(ibv_attach_mcast, 3)
VERBSTORM_HOOK(ibv_detach_mcast, 3)
VERBSTORM_HOOK(rdma_get_devices, 1)
VERBSTORM_HOOK(rdma_free_devices, 1)
VERBSTORM_HOOK(rdma_create_event_channel, 0)
VERBSTORM_HOOK(rdma_destroy_event_channel, 1)
VERBSTORM_HOOK(rdma_create_id, 4)
VERBSTORM_HOOK(rdma_destroy_id, 1)
VERBSTORM_HOOK(rdma_create_ep, 4)
VERBSTORM_HOOK(rdma_destroy_ep, 1)
VERBSTORM_HOOK(rdma_migrate_id, 2)
VERBSTORM_HOOK(rdma_set_option, 5)
VERBSTORM_HOOK(rdma_bind_addr, 2)
VERBSTORM_HOOK(rdma_resolve_addr, 4)
VERBSTORM_HOOK(rdma_resolve_route, 2)
VERBSTORM_HOOK(rdma_create_qp, 3)
VERBSTORM_HOOK(rdma_create_qp_ex, 2)
VERBSTORM_HOOK(rdma_destroy_qp, 1)
VERBSTORM_HOOK(rdma_create_srq, 3)
VERBSTORM_HOOK(rdma_create_srq_ex, 2)
VERBSTORM_HOOK(rdma_destroy_srq, 1)
VERBSTORM_HOOK(rdma_init_qp_attr, 3)
VERBSTORM_HOOK(rdma_set_local_ece, 2)
VERBSTORM_HOOK(rdma_get_remote_ece, 2)
VERBSTORM_HOOK(rdma_connect, 2)
VERBSTORM_HOOK(rdma_establish, 1)
VERBSTORM_HOOK(rdma_listen, 2)
VERBSTORM_HOOK(rdma_get_request, 2)
VERBSTORM_HOOK(rdma_accept, 2)
VERBSTORM_HOOK(rdma_reject, 3)
VERBSTORM_HOOK(rdma_reject_ece, 3)
VERBSTORM_HOOK(rdma_notify, 2)
VERBSTORM_HOOK(rdma_disconnect, 1)
VERBSTORM_HOOK(rdma_join_multicast, 3)
VERBSTORM_HOOK(rdma_join_multicast_ex, 3)
VERBSTORM_HOOK(rdma_leave_multicast, 2)
VERBSTORM_HOOK(rdma_get_cm_event, 2)
VERBSTORM_HOOK(rdma_ack_cm_event, 1)
