#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

// Only rdma-core's own programs have a header for this one, but they and pyverbs call it. `type` is 1 for
// RoCE v2 and otherwise 0.
extern "C" int ibv_query_gid_type(ibv_context* context, std::uint8_t port, unsigned index, unsigned* type);

// The rdma-core functions that pass through the pipeline. sim/interpose/unhooked.txt has the others.

// Those that the libraries export.
#define VERBSTORM_SYMBOLS(X)     \
  X(ibv_get_device_list)         \
  X(ibv_free_device_list)        \
  X(ibv_get_device_name)         \
  X(ibv_get_device_guid)         \
  X(ibv_get_device_index)        \
  X(ibv_open_device)             \
  X(ibv_import_device)           \
  X(ibv_close_device)            \
  X(ibv_query_device)            \
  X(ibv_query_port)              \
  X(ibv_query_gid)               \
  X(_ibv_query_gid_ex)           \
  X(_ibv_query_gid_table)        \
  X(ibv_query_gid_type)          \
  X(ibv_query_pkey)              \
  X(ibv_get_pkey_index)          \
  X(ibv_get_async_event)         \
  X(ibv_ack_async_event)         \
  X(ibv_alloc_pd)                \
  X(ibv_dealloc_pd)              \
  X(ibv_import_pd)               \
  X(ibv_unimport_pd)             \
  X(ibv_reg_mr)                  \
  X(ibv_reg_mr_iova)             \
  X(ibv_reg_mr_iova2)            \
  X(ibv_reg_dmabuf_mr)           \
  X(ibv_rereg_mr)                \
  X(ibv_dereg_mr)                \
  X(ibv_import_mr)               \
  X(ibv_unimport_mr)             \
  X(ibv_import_dm)               \
  X(ibv_create_comp_channel)     \
  X(ibv_destroy_comp_channel)    \
  X(ibv_create_cq)               \
  X(ibv_resize_cq)               \
  X(ibv_destroy_cq)              \
  X(ibv_get_cq_event)            \
  X(ibv_ack_cq_events)           \
  X(ibv_create_srq)              \
  X(ibv_modify_srq)              \
  X(ibv_query_srq)               \
  X(ibv_destroy_srq)             \
  X(ibv_create_qp)               \
  X(ibv_qp_to_qp_ex)             \
  X(ibv_modify_qp)               \
  X(ibv_query_qp)                \
  X(ibv_query_qp_data_in_order)  \
  X(ibv_query_ece)               \
  X(ibv_set_ece)                 \
  X(ibv_destroy_qp)              \
  X(ibv_create_ah)               \
  X(ibv_create_ah_from_wc)       \
  X(ibv_init_ah_from_wc)         \
  X(ibv_resolve_eth_l2_from_gid) \
  X(ibv_destroy_ah)              \
  X(ibv_attach_mcast)            \
  X(ibv_detach_mcast)            \
  X(rdma_get_devices)            \
  X(rdma_free_devices)           \
  X(rdma_create_event_channel)   \
  X(rdma_destroy_event_channel)  \
  X(rdma_create_id)              \
  X(rdma_destroy_id)             \
  X(rdma_create_ep)              \
  X(rdma_destroy_ep)             \
  X(rdma_migrate_id)             \
  X(rdma_set_option)             \
  X(rdma_bind_addr)              \
  X(rdma_resolve_addr)           \
  X(rdma_resolve_route)          \
  X(rdma_create_qp)              \
  X(rdma_create_qp_ex)           \
  X(rdma_destroy_qp)             \
  X(rdma_create_srq)             \
  X(rdma_create_srq_ex)          \
  X(rdma_destroy_srq)            \
  X(rdma_init_qp_attr)           \
  X(rdma_set_local_ece)          \
  X(rdma_get_remote_ece)         \
  X(rdma_connect)                \
  X(rdma_establish)              \
  X(rdma_listen)                 \
  X(rdma_get_request)            \
  X(rdma_accept)                 \
  X(rdma_reject)                 \
  X(rdma_reject_ece)             \
  X(rdma_notify)                 \
  X(rdma_disconnect)             \
  X(rdma_join_multicast)         \
  X(rdma_join_multicast_ex)      \
  X(rdma_leave_multicast)        \
  X(rdma_get_cm_event)           \
  X(rdma_ack_cm_event)

// Those that the header inlines as a jump through a context's, a CQ's or a QP's own table.
#define VERBSTORM_INLINES(X) \
  X(ibv_post_send)           \
  X(ibv_post_recv)           \
  X(ibv_post_srq_recv)       \
  X(ibv_poll_cq)             \
  X(ibv_req_notify_cq)       \
  X(ibv_alloc_mw)            \
  X(ibv_bind_mw)             \
  X(ibv_dealloc_mw)          \
  X(ibv_create_cq_ex)        \
  X(ibv_create_qp_ex)        \
  X(ibv_create_srq_ex)       \
  X(ibv_start_poll)          \
  X(ibv_next_poll)           \
  X(ibv_end_poll)            \
  X(ibv_wr_start)            \
  X(ibv_wr_complete)         \
  X(ibv_wr_abort)

#define VERBSTORM_OPS(X) VERBSTORM_SYMBOLS(X) VERBSTORM_INLINES(X)

namespace verbstorm {

struct WaitQueue;

enum class Op : std::uint8_t {
#define VERBSTORM_ENUMERATE(function) function,
  VERBSTORM_OPS(VERBSTORM_ENUMERATE)
#undef VERBSTORM_ENUMERATE
};

inline constexpr std::string_view op_names[] = {
// The manual knows _ibv_query_gid_ex by the name of its inline wrapper, which has no underscore.
#define VERBSTORM_NAME(function) std::string_view(#function).substr(#function[0] == '_' ? 1 : 0),
    VERBSTORM_OPS(VERBSTORM_NAME)
#undef VERBSTORM_NAME
};
inline constexpr std::size_t op_count = std::size(op_names);

constexpr std::string_view name(Op op) {
  return op_names[static_cast<std::size_t>(op)];
}

// Whether it is librdmacm's. Those stand together in the list.
constexpr bool is_cm(Op op) {
  return op >= Op::rdma_get_devices && op <= Op::rdma_ack_cm_event;
}
static_assert([] {
  for (std::size_t op = 0; op < op_count; ++op) {
    if (is_cm(static_cast<Op>(op)) != op_names[op].starts_with("rdma_")) return false;
  }
  return true;
}());

// What stands at the end of the pipeline: the real libraries, or the simulated fabric. It is called without
// the environment's lock. The inline functions reach it through the tables in the objects that it returns.
// A null entry is a function that the provider lacks. Its ids always have a channel: synchronous ones are the
// pipeline's work.
struct Provider {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name being declared.
#define VERBSTORM_ENTRY(function) decltype(&::function) function = nullptr;
  VERBSTORM_SYMBOLS(VERBSTORM_ENTRY)
#undef VERBSTORM_ENTRY

  // Only a simulated provider has this, and it needs the environment's lock. It returns the queue on which
  // a get from this event channel, completion channel or async descriptor would sleep, or null if that get
  // would return at once. The pipeline sleeps there itself, so that its own events can wake it too.
  WaitQueue* (*would_sleep_on)(int descriptor) = nullptr;
  // Likewise. Whether a get would find an event or an error there.
  bool (*is_readable)(int descriptor) = nullptr;
  // Only a simulated provider has this too. It is rdma_disconnect, less the change to the QP.
  int (*send_disconnect)(rdma_cm_id* id) = nullptr;
};

}  // namespace verbstorm
