// The data path. Posts and polls are inline calls through a device's table of operations, so each device gets
// ours there. They pass on untouched whatever is not a QP of the modules under test.

#include <rdma/rw.h>

#include "verbstorm.h"

enum { MOST_DRIVERS = 64 };

// By driver, since a device that is being removed is still used after it has left its clients.
static struct ib_device_ops originals[MOST_DRIVERS];
// Keeps a QP or an id from being destroyed while it is being broken.
static DEFINE_MUTEX(breaking);

static const struct ib_device_ops* original(const struct ib_device* device) {
  return &originals[device->ops.driver_id];
}

#define WITH_QP(object, qp)                                                \
  scoped_guard(vs) for (struct vs_object* object = ledger_find(VS_QP, qp); \
                        object && object->state == VS_ALIVE; object = NULL)

// Returns a QP that is to be broken, or else an id that is to be disconnected.
static struct vs_ref next_to_break(void) {
  guard(vs)();
  for (struct vs_object* object = ledger_next(NULL); object; object = ledger_next(object)) {
    if (!object->break_pending || object->state != VS_ALIVE) continue;
    object->break_pending = false;
    return object->ref;
  }
  return (struct vs_ref){};
}

static void break_pending(struct work_struct* work) {
  struct ib_qp_attr attributes = {.qp_state = IB_QPS_ERR};

  guard(mutex)(&breaking);
  for (struct vs_ref next = next_to_break(); next.kind; next = next_to_break()) {
    if (next.kind == VS_QP) ib_modify_qp((struct ib_qp*)next.address, &attributes, IB_QP_STATE);
    if (next.kind == VS_ID) rdma_disconnect((struct rdma_cm_id*)next.address);
  }
}
static DECLARE_WORK(breaker, break_pending);

void break_qp(const void* qp, bool silently) {
  WITH_QP(object, qp) {
    object->broken = object->break_pending = true;
    object->swallowed_work |= silently;
  }
  queue_work(system_highpri_wq, &breaker);
}

// On hardware a post fails only on a queue that is full or dead, and a flush follows an error that one end
// hears of. A module need not notice either by itself, so its connection now ends as it would there.
void shake_off_swallowed_work(void) {
  scoped_guard(vs) {
    for (struct vs_object* object = ledger_next(NULL); object; object = ledger_next(object)) {
      struct vs_object* id = object->swallowed_work ? ledger_find(VS_ID, object->uses[0].address) : NULL;

      if (id && id->ref.number == object->uses[0].number && object->state == VS_ALIVE)
        id->break_pending = true;
      object->swallowed_work = false;
    }
  }
  queue_work(system_highpri_wq, &breaker);
}

void begin_destroying(const struct vs_call* call, const struct vs_ref* ref) {
  guard(mutex)(&breaking);
  ledger_destroying(call, ref);
}

static struct vs_call data_call(int point, unsigned long address, struct ib_qp* qp) {
  return (struct vs_call){.point = point,
                          .address = address,
                          .objects = {VS_REF(QP, qp)},
                          .may_sleep = may_sleep_here(),
                          .may_fail = true};
}

// A drain's posts cannot fail. Two tasks may drain one QP at once, so no post on it is a point meanwhile.
static bool is_modules_post(struct ib_qp* qp) {
  bool is_point = false;

  WITH_QP(object, qp) is_point = object->drains == 0;
  return is_point;
}

static int begin_post(struct vs_call* call, struct ib_qp* qp) {
  const int error = call_begin(call);

  if (error) WITH_QP(object, qp) object->swallowed_work = true;
  return -error;
}

#define POSTER(operation, type)                                                         \
  static int operation(struct ib_qp* qp, const type* request, const type** bad) {       \
    struct vs_call call;                                                                \
    int error;                                                                          \
    if (!is_modules_post(qp)) return original(qp->device)->operation(qp, request, bad); \
    call = data_call(VS_ib_##operation, _RET_IP_, qp);                                  \
    if ((error = begin_post(&call, qp))) *bad = request;                                \
    return error ?: call_end(&call, original(qp->device)->operation(qp, request, bad)); \
  }
POSTER(post_send, struct ib_send_wr)
POSTER(post_recv, struct ib_recv_wr)

static void pass_completion(struct ib_cq* cq, struct ib_wc* completion) {
  bool known = false;
  bool broken = false;
  struct vs_call call;
  int status;

  WITH_QP(object, completion->qp) {
    known = true;
    broken = object->broken;
  }
  if (!known) return;
  // Only a CQ from ib_alloc_cq or the pool has a handler in each completion.
  call = data_call(completion->opcode & IB_WC_RECV ? VS_receive_completion : VS_send_completion,
                   cq->wc && completion->wr_cqe ? (unsigned long)completion->wr_cqe->done
                                                : (unsigned long)cq->comp_handler,
                   completion->qp);
  call.may_fail = false;
  if (broken && completion->status == IB_WC_SUCCESS) completion->status = IB_WC_WR_FLUSH_ERR;
  if (completion->status != IB_WC_SUCCESS) {
    call_note_failed_completion(&call, completion->status);
    return;
  }
  // What never leaves the device can only be flushed.
  call.may_become_error = completion->opcode != IB_WC_REG_MR && completion->opcode != IB_WC_LOCAL_INV;
  status = call_begin(&call);
  call_end(&call, 0);
  if (!status) return;
  completion->status = status;
  break_qp(completion->qp, status == IB_WC_WR_FLUSH_ERR);
}

static int poll_cq(struct ib_cq* cq, int most, struct ib_wc* completions) {
  const int count = original(cq->device)->poll_cq(cq, most, completions);

  for (int at = 0; at < count; ++at) pass_completion(cq, &completions[at]);
  return count;
}

#define DRAINER(function)                                             \
  void vs_##function(struct ib_qp* qp) {                              \
    struct vs_call call = VS_CALL(ib_drain_qp, NULL, VS_REF(QP, qp)); \
    call_begin(&call);                                                \
    WITH_QP(object, qp)++ object->drains;                             \
    function(qp);                                                     \
    WITH_QP(object, qp)-- object->drains;                             \
    call_end(&call, 0);                                               \
  }                                                                   \
  EXPORT_SYMBOL_GPL(vs_##function)
DRAINER(ib_drain_qp);
DRAINER(ib_drain_sq);
DRAINER(ib_drain_rq);

int vs_ib_map_mr_sg(struct ib_mr* mr, struct scatterlist* list, int count, unsigned* offset,
                    unsigned page_size) {
  struct vs_call call = {
      .point = VS_ib_map_mr_sg, .address = _RET_IP_, .device = mr->device, .may_sleep = may_sleep_here()};

  return VS_FALLIBLE(call, ib_map_mr_sg(mr, list, count, offset, page_size));
}
EXPORT_SYMBOL_GPL(vs_ib_map_mr_sg);

int vs_rdma_rw_ctx_init(struct rdma_rw_ctx* context, struct ib_qp* qp, u32 port, struct scatterlist* list,
                        u32 count, u32 offset, u64 remote_address, u32 key,
                        enum dma_data_direction direction) {
  struct vs_call call = data_call(VS_rdma_rw_ctx_init, _RET_IP_, qp);

  return VS_FALLIBLE(
      call, rdma_rw_ctx_init(context, qp, port, list, count, offset, remote_address, key, direction));
}
EXPORT_SYMBOL_GPL(vs_rdma_rw_ctx_init);

static int add_device(struct ib_device* device) {
  if (device->ops.driver_id >= MOST_DRIVERS) return -EOPNOTSUPP;
  if (device->ops.post_send == post_send)
    return 0;  // A device that moves to another namespace is added again.
  originals[device->ops.driver_id] = device->ops;
  wmb();  // Posts may be under way.
  device->ops.post_send = post_send;
  device->ops.post_recv = post_recv;
  device->ops.poll_cq = poll_cq;
  return 0;
}

int work_start(void) {
  static struct ib_client client = {.name = "verbstorm", .add = add_device};

  return ib_register_client(&client);
}
