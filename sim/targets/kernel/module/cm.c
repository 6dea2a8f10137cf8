// The connection manager's calls, and its events on their way to a module's handler.

#include "verbstorm.h"

enum { REJECT_DATA_SIZE = 148 };

struct handling {
  struct list_head link;
  struct task_struct* task;
  struct vs_ref id;
};
static LIST_HEAD(running_handlers);

const struct vs_ref* handled_id(void) {
  struct handling* handling;

  list_for_each_entry(handling, &running_handlers, link) {
    if (handling->task == current && in_task()) return &handling->id;
  }
  return NULL;
}

// A listener's children inherit its handler and its context, so each handler has a trampoline of its own.
static int dispatch(int slot, struct rdma_cm_id* id, struct rdma_cm_event* event);
#define SLOTS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define TRAMPOLINE(slot)                                                             \
  static int trampoline_##slot(struct rdma_cm_id* id, struct rdma_cm_event* event) { \
    return dispatch(slot, id, event);                                                \
  }
#define ADDRESS(slot) trampoline_##slot,
SLOTS(TRAMPOLINE)
static const rdma_cm_event_handler trampolines[] = {SLOTS(ADDRESS)};
static rdma_cm_event_handler handlers[ARRAY_SIZE(trampolines)];

static rdma_cm_event_handler trampoline_for(rdma_cm_event_handler handler) {
  int vacant = -1;

  guard(vs)();
  for (int slot = 0; slot < ARRAY_SIZE(handlers); ++slot) {
    if (handlers[slot] == handler || trampolines[slot] == handler) return trampolines[slot];
    if (!handlers[slot]) vacant = slot;
  }
  if (vacant < 0) {
    journal("broke\tthe modules have more than %zu CM handlers", ARRAY_SIZE(handlers));
    return handler;
  }
  handlers[vacant] = handler;
  return trampolines[vacant];
}

void cm_forget_handlers(struct module* leaving) {
  guard(vs)();
  for (int slot = 0; slot < ARRAY_SIZE(handlers); ++slot) {
    if (within_module((unsigned long)handlers[slot], leaving)) handlers[slot] = NULL;
  }
}

#define WITH_ID(object, id) \
  scoped_guard(vs) for (struct vs_object* object = ledger_find(VS_ID, id); object; object = NULL)

// The CM believes in the event that it sent. So the rest of what goes with the false one is done here.
static void become(struct rdma_cm_id* id, struct rdma_cm_event* event, int type, int status) {
  static const char no_data[REJECT_DATA_SIZE];

  if (event->event == RDMA_CM_EVENT_ESTABLISHED) {
    WITH_ID(object, id) object->refused = true;
    if (id->qp && type != RDMA_CM_EVENT_UNREACHABLE) break_qp(id->qp, false);
  }
  *event = (struct rdma_cm_event){.event = type, .status = status};
  if (type != RDMA_CM_EVENT_REJECTED) return;
  event->param.conn.private_data = no_data;
  event->param.conn.private_data_len = sizeof no_data;
}

static int dispatch(int slot, struct rdma_cm_id* id, struct rdma_cm_event* event) {
  struct vs_call call = {.point = VS_FIRST_EVENT + event->event,
                         .address = (unsigned long)handlers[slot],
                         .objects = {VS_REF(ID, id)},
                         .device = id->device,
                         .may_sleep = true};
  struct handling handling = {.task = current, .id = VS_REF(ID, id)};
  bool refused = false;
  int outcome;

  if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    struct vs_call birth = {.point = call.point};

    scoped_guard(vs) birth.place = place_named(dev_name(&id->device->dev));
    birth.place.side = VS_SERVER;
    snprintf(birth.site, sizeof birth.site, "%pS", handlers[slot]);
    ledger_made(&birth, VS_ID, id);
  }
  WITH_ID(object, id) {
    // On iWARP, an accept cannot fail later.
    call.may_become_error =
        object->place.side != VS_SERVER || !id->device || !rdma_cap_iw_cm(id->device, id->port_num ?: 1);
    refused = object->refused && object->state != VS_GONE;
    object->awaits_peer = false;
    object->disconnected |=
        event->event == RDMA_CM_EVENT_DISCONNECTED || event->event == RDMA_CM_EVENT_REJECTED ||
        event->event == RDMA_CM_EVENT_UNREACHABLE || event->event == RDMA_CM_EVENT_DEVICE_REMOVAL;
  }
  if (refused && event->event != RDMA_CM_EVENT_DEVICE_REMOVAL) return 0;

  scoped_guard(vs) list_add(&handling.link, &running_handlers);
  outcome = call_begin(&call);
  if (outcome) become(id, event, outcome, call.status);
  outcome = handlers[slot](id, event);
  call_end(&call, 0);
  scoped_guard(vs) list_del(&handling.link);

  if (outcome) {
    begin_destroying(&call, &call.objects[0]);
    ledger_destroyed(&call.objects[0]);
  } else {
    id->event_handler = trampoline_for(id->event_handler);  // The handler may have put another in its place.
  }
  return outcome;
}

#define ID_CALL(name, id) VS_CALL(name, NULL, VS_REF(ID, id))

struct rdma_cm_id* vs___rdma_create_kernel_id(struct net* net, rdma_cm_event_handler handler, void* context,
                                              enum rdma_ucm_port_space space, enum ib_qp_type type,
                                              const char* caller) {
  struct vs_call call = VS_CALL(rdma_create_id, NULL);
  struct rdma_cm_id* id;
  int error;

  call.may_fail = true;
  if ((error = call_begin(&call))) return ERR_PTR(-error);
  id = __rdma_create_kernel_id(net, trampoline_for(handler), context, space, type, caller);
  if (!IS_ERR(id)) ledger_made(&call, VS_ID, id);
  call_end(&call, PTR_ERR_OR_ZERO(id));
  return id;
}
EXPORT_SYMBOL_GPL(vs___rdma_create_kernel_id);

int vs_rdma_bind_addr(struct rdma_cm_id* id, struct sockaddr* address) {
  struct vs_call call = ID_CALL(rdma_bind_addr, id);

  return VS_FALLIBLE(call, rdma_bind_addr(id, address));
}
EXPORT_SYMBOL_GPL(vs_rdma_bind_addr);

int vs_rdma_listen(struct rdma_cm_id* id, int backlog) {
  struct vs_call call = ID_CALL(rdma_listen, id);

  WITH_ID(object, id) object->place = (struct vs_place){VS_SERVER, -1};
  return VS_FALLIBLE(call, rdma_listen(id, backlog));
}
EXPORT_SYMBOL_GPL(vs_rdma_listen);

int vs_rdma_resolve_addr(struct rdma_cm_id* id, struct sockaddr* source, const struct sockaddr* destination,
                         unsigned long timeout_ms) {
  struct vs_call call = ID_CALL(rdma_resolve_addr, id);
  char name[VS_NAME_SIZE];

  snprintf(name, sizeof name, "%pISc", destination);
  WITH_ID(object, id) object->place = (struct vs_place){VS_CLIENT, place_named(name).path};
  return VS_FALLIBLE(call, rdma_resolve_addr(id, source, destination, shortened(timeout_ms)));
}
EXPORT_SYMBOL_GPL(vs_rdma_resolve_addr);

int vs_rdma_resolve_route(struct rdma_cm_id* id, unsigned long timeout_ms) {
  struct vs_call call = ID_CALL(rdma_resolve_route, id);

  return VS_FALLIBLE(call, rdma_resolve_route(id, timeout_ms));
}
EXPORT_SYMBOL_GPL(vs_rdma_resolve_route);

static int create_qp(struct vs_call* call, struct rdma_cm_id* id, struct ib_pd* pd,
                     struct ib_qp_init_attr* attributes) {
  const int error = rdma_create_qp(id, pd, attributes);

  if (!error) ledger_made(call, VS_QP, id->qp);
  return error;
}

int vs_rdma_create_qp(struct rdma_cm_id* id, struct ib_pd* pd, struct ib_qp_init_attr* attributes) {
  struct vs_call call = VS_CALL(rdma_create_qp, NULL, VS_REF(ID, id), VS_REF(PD, pd),
                                VS_REF(CQ, attributes->send_cq), VS_REF(CQ, attributes->recv_cq));

  return VS_FALLIBLE(call, create_qp(&call, id, pd, attributes));
}
EXPORT_SYMBOL_GPL(vs_rdma_create_qp);

// The id may be gone by the time that the call returns.
static int join(int (*function)(struct rdma_cm_id*, struct rdma_conn_param*), struct rdma_cm_id* id,
                struct rdma_conn_param* parameters) {
  int error;

  WITH_ID(object, id) object->connecting = object->awaits_peer = true;
  error = function(id, parameters);
  if (error) WITH_ID(object, id) object->connecting = object->awaits_peer = false;
  return error;
}

#define JOINING(function, point)                                                 \
  int vs_##function(struct rdma_cm_id* id, struct rdma_conn_param* parameters) { \
    struct vs_call call = ID_CALL(point, id);                                    \
    return VS_FALLIBLE(call, join(function, id, parameters));                    \
  }                                                                              \
  EXPORT_SYMBOL_GPL(vs_##function)
JOINING(rdma_connect, rdma_connect);
JOINING(rdma_connect_locked, rdma_connect);
JOINING(rdma_accept, rdma_accept);

int vs_rdma_reject(struct rdma_cm_id* id, const void* data, u8 size, u8 reason) {
  struct vs_call call = ID_CALL(rdma_reject, id);

  call_begin(&call);
  return call_end(&call, rdma_reject(id, data, size, reason));
}
EXPORT_SYMBOL_GPL(vs_rdma_reject);

int vs_rdma_disconnect(struct rdma_cm_id* id) {
  struct vs_call call = ID_CALL(rdma_disconnect, id);

  call_begin(&call);
  WITH_ID(object, id) object->awaits_peer = object->connecting && !object->disconnected;
  return call_end(&call, rdma_disconnect(id));
}
EXPORT_SYMBOL_GPL(vs_rdma_disconnect);

void vs_rdma_destroy_qp(struct rdma_cm_id* id) {
  struct vs_call call = VS_CALL(rdma_destroy_qp, NULL, VS_REF(ID, id), VS_REF(QP, NULL));

  WITH_ID(object, id) call.objects[1].address = object->state != VS_GONE ? id->qp : NULL;
  call_begin(&call);
  begin_destroying(&call, &call.objects[1]);
  rdma_destroy_qp(id);
  ledger_destroyed(&call.objects[1]);
  call_end(&call, 0);
}
EXPORT_SYMBOL_GPL(vs_rdma_destroy_qp);

void vs_rdma_destroy_id(struct rdma_cm_id* id) {
  struct vs_call call = ID_CALL(rdma_destroy_id, id);

  call_begin(&call);
  scoped_guard(vs) {
    if (handled_id() && handled_id()->address == id) {
      report("deadlock", &call.objects[0], "rdma_destroy_id waits for the handler of id#%u, which called it",
             call.objects[0].number);
    }
  }
  begin_destroying(&call, &call.objects[0]);
  rdma_destroy_id(id);
  ledger_destroyed(&call.objects[0]);
  call_end(&call, 0);
}
EXPORT_SYMBOL_GPL(vs_rdma_destroy_id);
