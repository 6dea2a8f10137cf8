#pragma once

// What the module in the guest and the programs that drive it agree on. Both are of one build.
//
// A line written to /proc/verbstorm/control is one of:
//   reset SCALE             begins a run, in which the modules' waits are SCALE times shorter
//   place NAME SIDE PATH    the device, module or address of this name belongs there
//   arm ...                 the fields of struct vs_fault, in order
//   step NAME               the writer's process group now runs this step
//   say KIND<tab>TEXT       a record for the journal
//   done                    the last request has been carried out
//   expire                  every timed wait runs out now
//   disarm                  no fault fires from now on
//   shake                   disconnects each connection on which a fault has swallowed a request
//   settle                  returns once the modules have nothing to do, or are held
//   leaks                   reports an object that is still alive
// Reading it gives: how often faults have fired, how often they did more than delay, how many tasks they hold
// now, how many ids wait for their peer's CM, and the set of the faults that have fired.
// /proc/verbstorm/requests gives "FAULT SIDE PATH" for each fault that only user space can carry out.
//
// A journal record is "@MICROSECONDS PID COMM KIND FIELD...", with tabs between. The kinds are:
//   call POINT OBJECTS SITE SIDE PATH NTH FLAGS     flags: s may sleep, f may fail, h in a CM handler
//   fault POINT OBJECTS SITE SIDE PATH FAULT
//   made OBJECT, failed ERRNO, status STATUS        these add to the task's last call
//   timeout SITE MILLISECONDS
//   finding KIND MESSAGE OBJECT [PID COMM]          followed by: stack TITLE, frame SYMBOL, detail TEXT

// X(kernel's name, rdma-core's name, sort, the errno with which it usually fails or 0)
#define VS_CALLS(X)                                      \
  X(rdma_create_id, "", VS_CONTROL, ENOMEM)              \
  X(rdma_bind_addr, "", VS_CONTROL, EADDRINUSE)          \
  X(rdma_listen, "", VS_CONTROL, EADDRINUSE)             \
  X(rdma_resolve_addr, "", VS_CONTROL, ENETUNREACH)      \
  X(rdma_resolve_route, "", VS_CONTROL, ENETUNREACH)     \
  X(rdma_create_qp, "", VS_CONTROL, ENOMEM)              \
  X(rdma_connect, "", VS_CONTROL, ENOMEM)                \
  X(rdma_accept, "", VS_CONTROL, ENOMEM)                 \
  X(rdma_reject, "", VS_CONTROL, 0)                      \
  X(rdma_disconnect, "", VS_CONTROL, 0)                  \
  X(rdma_destroy_qp, "", VS_CONTROL, 0)                  \
  X(rdma_destroy_id, "", VS_CONTROL, 0)                  \
  X(ib_alloc_pd, "ibv_alloc_pd", VS_CONTROL, ENOMEM)     \
  X(ib_dealloc_pd, "ibv_dealloc_pd", VS_CONTROL, 0)      \
  X(ib_alloc_cq, "ibv_create_cq", VS_CONTROL, ENOMEM)    \
  X(ib_create_cq, "ibv_create_cq", VS_CONTROL, ENOMEM)   \
  X(ib_cq_pool_get, "ibv_create_cq", VS_CONTROL, ENOMEM) \
  X(ib_free_cq, "ibv_destroy_cq", VS_CONTROL, 0)         \
  X(ib_destroy_cq, "ibv_destroy_cq", VS_CONTROL, 0)      \
  X(ib_cq_pool_put, "ibv_destroy_cq", VS_CONTROL, 0)     \
  X(ib_create_qp, "ibv_create_qp", VS_CONTROL, ENOMEM)   \
  X(ib_drain_qp, "", VS_CONTROL, 0)                      \
  X(ib_destroy_qp, "ibv_destroy_qp", VS_CONTROL, 0)      \
  X(ib_create_srq, "ibv_create_srq", VS_CONTROL, ENOMEM) \
  X(ib_destroy_srq, "ibv_destroy_srq", VS_CONTROL, 0)    \
  X(ib_mr_pool_init, "", VS_CONTROL, ENOMEM)             \
  X(ib_alloc_mr, "ibv_reg_mr", VS_FREQUENT, ENOMEM)      \
  X(ib_dereg_mr, "ibv_dereg_mr", VS_FREQUENT, 0)         \
  X(ib_map_mr_sg, "", VS_FREQUENT, EINVAL)               \
  X(rdma_rw_ctx_init, "", VS_FREQUENT, ENOMEM)           \
  X(ib_post_send, "ibv_post_send", VS_FREQUENT, ENOMEM)  \
  X(ib_post_recv, "ibv_post_recv", VS_FREQUENT, ENOMEM)  \
  X(alloc, "", VS_FREQUENT, ENOMEM)                      \
  X(send_completion, "completion", VS_COMPLETION, 0)     \
  X(receive_completion, "completion", VS_COMPLETION, 0)

// Of a run of frequent calls or completions from one site, the journal has only the first two.
enum vs_sort { VS_CONTROL, VS_FREQUENT, VS_COMPLETION, VS_EVENT };

// A CM event's point is VS_FIRST_EVENT plus its number. A set of points is a mask of 64 bits.
#define VS_POINT(name, alias, sort, error) VS_##name,
enum vs_point { VS_CALLS(VS_POINT) VS_FIRST_EVENT, VS_POINTS = 64 };
#undef VS_POINT

enum vs_action {
  VS_FAIL,          // value: errno
  VS_BECOME,        // value: event or status
  VS_DELAY,         // time
  VS_DELAY_AFTER,   // time
  VS_HOLD,          // until, time
  VS_HOLD_TIMEOUT,  // Every timed wait runs out while the task is held.
  VS_SIGNAL,
  VS_BREAK_QP,
  VS_REQUEST,  // value: whether user space finishes without the task's help
};

enum { VS_MOST_FAULTS = 64, VS_NAME_SIZE = 64 };
