// The verbs that make and destroy objects.

#include <rdma/mr_pool.h>

#include "verbstorm.h"

// The last arguments are the device, and the objects that the new one will use.
#define MAKER(type, function, parameters, arguments, point_, kind, ...) \
  type* vs_##function parameters {                                      \
    struct vs_call call = VS_CALL(point_, __VA_ARGS__);                 \
    type* made;                                                         \
    int error;                                                          \
    call.may_fail = true;                                               \
    if ((error = call_begin(&call))) return ERR_PTR(-error);            \
    made = function arguments;                                          \
    if (!IS_ERR(made)) ledger_made(&call, VS_##kind, made);             \
    call_end(&call, PTR_ERR_OR_ZERO(made));                             \
    return made;                                                        \
  }                                                                     \
  EXPORT_SYMBOL_GPL(vs_##function)

MAKER(struct ib_pd, __ib_alloc_pd, (struct ib_device * device, unsigned flags, const char* caller),
      (device, flags, caller), ib_alloc_pd, PD, device);
MAKER(struct ib_cq, __ib_alloc_cq,
      (struct ib_device * device, void* context, int size, int vector, enum ib_poll_context how,
       const char* caller),
      (device, context, size, vector, how, caller), ib_alloc_cq, CQ, device);
MAKER(struct ib_cq, __ib_alloc_cq_any,
      (struct ib_device * device, void* context, int size, enum ib_poll_context how, const char* caller),
      (device, context, size, how, caller), ib_alloc_cq, CQ, device);
MAKER(struct ib_cq, __ib_create_cq,
      (struct ib_device * device, ib_comp_handler on_completion, void (*on_event)(struct ib_event*, void*),
       void* context, const struct ib_cq_init_attr* attributes, const char* caller),
      (device, on_completion, on_event, context, attributes, caller), ib_create_cq, CQ, device);
MAKER(struct ib_cq, ib_cq_pool_get,
      (struct ib_device * device, unsigned size, int vector, enum ib_poll_context how),
      (device, size, vector, how), ib_cq_pool_get, CQ, device);
MAKER(struct ib_mr, ib_alloc_mr, (struct ib_pd * pd, enum ib_mr_type type, u32 most_entries),
      (pd, type, most_entries), ib_alloc_mr, MR, NULL, VS_REF(PD, pd));
MAKER(struct ib_qp, ib_create_qp_kernel,
      (struct ib_pd * pd, struct ib_qp_init_attr* attributes, const char* caller), (pd, attributes, caller),
      ib_create_qp, QP, NULL, VS_REF(PD, pd), VS_REF(CQ, attributes->send_cq),
      VS_REF(CQ, attributes->recv_cq));
MAKER(struct ib_srq, ib_create_srq_user,
      (struct ib_pd * pd, struct ib_srq_init_attr* attributes, struct ib_usrq_object* user,
       struct ib_udata* data),
      (pd, attributes, user, data), ib_create_srq, SRQ, NULL, VS_REF(PD, pd));

static void begin_to_destroy(struct vs_call* call) {
  call_begin(call);
  (call->objects[0].kind == VS_QP ? begin_destroying : ledger_destroying)(call, &call->objects[0]);
}

static int finish_destroying(struct vs_call* call, int error) {
  ledger_destroyed(&call->objects[0]);
  return call_end(call, error);
}

#define DESTROYER(type, function, point_, kind)                        \
  int vs_##function(type* object, struct ib_udata* data) {             \
    struct vs_call call = VS_CALL(point_, NULL, VS_REF(kind, object)); \
    begin_to_destroy(&call);                                           \
    return finish_destroying(&call, function(object, data));           \
  }                                                                    \
  EXPORT_SYMBOL_GPL(vs_##function)

DESTROYER(struct ib_pd, ib_dealloc_pd_user, ib_dealloc_pd, PD);
DESTROYER(struct ib_cq, ib_destroy_cq_user, ib_destroy_cq, CQ);
DESTROYER(struct ib_mr, ib_dereg_mr_user, ib_dereg_mr, MR);
DESTROYER(struct ib_qp, ib_destroy_qp_user, ib_destroy_qp, QP);
DESTROYER(struct ib_srq, ib_destroy_srq_user, ib_destroy_srq, SRQ);

void vs_ib_free_cq(struct ib_cq* cq) {
  struct vs_call call = VS_CALL(ib_free_cq, NULL, VS_REF(CQ, cq));

  begin_to_destroy(&call);
  ib_free_cq(cq);
  finish_destroying(&call, 0);
}
EXPORT_SYMBOL_GPL(vs_ib_free_cq);

void vs_ib_cq_pool_put(struct ib_cq* cq, unsigned size) {
  struct vs_call call = VS_CALL(ib_cq_pool_put, NULL, VS_REF(CQ, cq));

  call.may_sleep = may_sleep_here();
  begin_to_destroy(&call);
  ib_cq_pool_put(cq, size);
  finish_destroying(&call, 0);
}
EXPORT_SYMBOL_GPL(vs_ib_cq_pool_put);

int vs_ib_mr_pool_init(struct ib_qp* qp, struct list_head* list, int count, enum ib_mr_type type,
                       u32 most_entries, u32 most_meta_entries) {
  struct vs_call call = VS_CALL(ib_mr_pool_init, NULL, VS_REF(QP, qp));

  return VS_FALLIBLE(call, ib_mr_pool_init(qp, list, count, type, most_entries, most_meta_entries));
}
EXPORT_SYMBOL_GPL(vs_ib_mr_pool_init);
