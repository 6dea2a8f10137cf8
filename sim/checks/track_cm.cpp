#include "sim/checks/arguments.hpp"
#include "sim/checks/labels.hpp"
#include "sim/checks/tracking.hpp"

namespace verbstorm::checks {
namespace {

void note_device(Visit& visit, Object& id, const rdma_cm_id& handle) {
  if (handle.verbs == nullptr) return;
  if (id.parent(Parent::context) == nullptr) {
    Object& context = record_library_object(visit, ObjectKind::context, handle.verbs);
    id.set_parent(Parent::context, &context);
    ++context.as<Device>().ids;
  }
  // Later id->pd may be the program's own, and dangle.
  if (handle.pd == nullptr || std::exchange(id.as<CmId>().saw_pd, true)) return;
  Object& pd = record_library_object(visit, ObjectKind::pd, handle.pd);
  if (pd.adopted) id.parent(Parent::context)->as<Device>().default_pd = &pd;
}

// librdmacm hangs objects on an id without a call that returns them.
void look_at(Visit& visit, Object& id) {
  const auto* handle = id.readable<rdma_cm_id>();
  if (handle == nullptr) return;
  note_device(visit, id, *handle);
  Ledger& ledger = visit.books.ledger;
  // A synchronous id keeps its last event, which the program may acknowledge.
  if (handle->event != nullptr && ledger.find_live(ObjectKind::event, handle->event) == nullptr) {
    ledger.forget(ObjectKind::event, handle->event);
  }
}

void note_channel(Visit& visit, Object& id) {
  const auto* handle = id.readable<rdma_cm_id>();
  if (handle == nullptr) return;
  Object* channel = visit.books.ledger.find_live(ObjectKind::event_channel, handle->channel);
  if (channel == nullptr) visit.books.ledger.forget(ObjectKind::event_channel, handle->channel);
  id.set_parent(Parent::channel, channel);
}

Object* note_queue_pair(Visit& visit, Object& id) {
  const auto* handle = id.readable<rdma_cm_id>();
  if (handle == nullptr || handle->qp == nullptr) return nullptr;
  auto& state = id.as<CmId>();
  const std::array<Handle, 4> parts{{{ObjectKind::comp_channel, handle->recv_cq_channel},
                                     {ObjectKind::comp_channel, handle->send_cq_channel},
                                     {ObjectKind::cq, handle->recv_cq},
                                     {ObjectKind::cq, handle->send_cq}}};
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const auto& [kind, address] = parts.at(index);
    const bool in_use = address == handle->qp->send_cq || address == handle->qp->recv_cq ||
                        (handle->qp->send_cq != nullptr && address == handle->qp->send_cq->channel) ||
                        (handle->qp->recv_cq != nullptr && address == handle->qp->recv_cq->channel);
    if (address == nullptr || !in_use) continue;
    Object& part = record_library_object(visit, kind, address);
    if (part.owner == Owner::library) state.automatic.at(index) = &part;
  }
  const std::uint64_t before = visit.books.ledger.serial();
  Object& qp = record_made(visit, ObjectKind::qp, handle->qp);
  if (qp.serial > before) describe(visit, qp);
  qp.label = completed(id.label, qp.label);
  qp.as<QueuePair>().managed = true;
  qp.as<QueuePair>().id = &id;
  state.qp = &qp;
  state.saw_pd = true;
  return &qp;
}

template <Op op, std::size_t position>
void qp_given_to_id(Visit& visit) {
  if (visit.call.error != 0) return;
  const auto* attributes = std::get<position>(visit.call.args<op>());
  if (Object* qp = note_queue_pair(visit, visit.subject())) {
    describe_queues(*qp, attributes->cap, attributes->sq_sig_all != 0);
  }
}

// The real library's destroys are seen one by one, and may fail; the fabric's are not.
void retire_part(Visit& visit, const Link& part) {
  if (!part || part->life != Life::alive || part->refused) return;
  if (visit.call.error != 0) part->excused = true;
  if (!part->excused) visit.books.ledger.retire(*part, visit.moment());
}

// A program may hang a QP of its own on the id, for the library to move and destroy.
void note_lent_queue_pair(Visit& visit) {
  const auto* handle = visit.subject().readable<rdma_cm_id>();
  if (handle == nullptr || handle->qp == nullptr) return;
  Object* qp = visit.books.ledger.find_live(ObjectKind::qp, handle->qp);
  if (qp == nullptr) return;
  qp->as<QueuePair>().managed = true;
  visit.subject().as<CmId>().qp = qp;
}

void qp_destroyed(Visit& visit) {
  auto& state = visit.subject().as<CmId>();
  retire_part(visit, state.qp);
  const bool gone = state.qp && state.qp->dead();
  // librdmacm frees the CQs that it made only if the receive CQ is among them (cma.c: ucma_destroy_cqs).
  const bool frees_cqs = state.automatic[2] != nullptr;
  for (const Link& part : state.automatic) {
    if (gone && frees_cqs) retire_part(visit, part);
    if (part && gone && !frees_cqs) part->owner = Owner::program;
    if (part && !gone) part->excused = true;
  }
  if (visit.call.error != 0) return;
  if (state.qp) state.qp->as<QueuePair>().id.reset();
  state.qp.reset();
  state.automatic = {};
}

void srq_created(Visit& visit) {
  const auto* handle = visit.subject().readable<rdma_cm_id>();
  if (visit.call.error != 0 || handle == nullptr || handle->srq == nullptr) return;
  Object& srq = record_made(visit, ObjectKind::srq, handle->srq);
  describe(visit, srq);
  visit.subject().as<CmId>().srq = &srq;
}

void srq_destroyed(Visit& visit) {
  retire_part(visit, std::exchange(visit.subject().as<CmId>().srq, nullptr));
}

Object* id_created(Visit& visit) {
  const Handle handle = handle_returned(visit.call);
  if (handle.address == nullptr) return nullptr;
  if (visit.call.nested) {
    visit.books.ledger.forget(handle.kind, handle.address);
    return nullptr;
  }
  Object& id = record_made(visit, ObjectKind::id, handle.address);
  note_channel(visit, id);
  look_at(visit, id);
  return &id;
}

void endpoint_created(Visit& visit) {
  const ibv_qp_init_attr* attributes = std::get<3>(visit.call.args<Op::rdma_create_ep>());
  Object* id = id_created(visit);
  Object* qp = id != nullptr ? note_queue_pair(visit, *id) : nullptr;
  if (qp != nullptr && attributes != nullptr)
    describe_queues(*qp, attributes->cap, attributes->sq_sig_all != 0);
}

void request_taken(Visit& visit) {
  if (Object* child = id_created(visit)) {
    child->label = completed(visit.subject().label, {child->label.side});
    child->as<CmId>().unanswered = true;
    note_queue_pair(visit, *child);
  }
}

// Runs while the id's record is still whole.
void id_destroyed(Visit& visit) {
  Object& id = visit.subject();
  if (visit.call.op == Op::rdma_destroy_ep) {
    qp_destroyed(visit);
    srq_destroyed(visit);
  }
  if (visit.call.error != 0) return;
  for (const Link& part : id.as<CmId>().automatic) {
    if (part) part->owner = Owner::program;  // Nobody else can destroy it now.
  }
  Object* context = id.parent(Parent::context);
  if (context == nullptr || context->dead() || --context->as<Device>().ids > 0) return;
  const Link pd = std::exchange(context->as<Device>().default_pd, nullptr);
  if (pd && pd->children == 0) visit.books.ledger.retire(*pd, visit.moment());
}

void note_event(Object& id, const rdma_cm_event& event) {
  auto& state = id.as<CmId>();
  switch (event.event) {
    case RDMA_CM_EVENT_DISCONNECTED:
      state.peer_disconnected = true;
      return;
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      state.removed = true;
      [[fallthrough]];
    case RDMA_CM_EVENT_REJECTED:
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
      if (state.qp) state.qp->as<QueuePair>().failed = true;
      return;
    default:
      return;
  }
}

void event_fetched(Visit& visit) {
  const auto* event = static_cast<const rdma_cm_event*>(handle_returned(visit.call).address);
  Ledger& ledger = visit.books.ledger;
  if (event == nullptr) return;
  if (visit.call.nested) return ledger.forget(ObjectKind::event, event);
  Object* id = ledger.find_live(ObjectKind::id, event->id);
  Object* holder = id;
  if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST && event->listen_id != nullptr) {
    holder = ledger.find_live(ObjectKind::id, event->listen_id);
    id = &record_made(visit, ObjectKind::id, event->id);
    id->label = completed(holder != nullptr ? holder->label : Label{}, {id->label.side});
    id->as<CmId>().unanswered = true;
    note_channel(visit, *id);
  }
  Object& record = ledger.add(ObjectKind::event, event, visit.moment());
  record.process = process_id(visit.books.environment);
  record.as<CmEvent>() = {event->event, holder};
  if (holder != nullptr) holder->unacked = {holder->unacked.count + 1, visit.open.task, record.made.time};
  if (id == nullptr) return;
  record.about = id->ref;
  record.label = id->label;
  // The unacknowledged event keeps the id's memory, even if its destroy has begun.
  note_device(visit, *id, *event->id);
  note_event(*id, *event);
}

// Before the call, which frees the event and lets a waiting destroy go on.
void event_acknowledged(Visit& visit) {
  if (!visit.open.subject) return;
  if (const Link holder = visit.subject().as<CmEvent>().holder) --holder->unacked.count;
  visit.books.ledger.retire(visit.subject(), visit.moment());
}

void connecting(Visit& visit) {
  note_lent_queue_pair(visit);
  visit.subject().as<CmId>().connecting = true;
  visit.subject().as<CmId>().unanswered = false;
}

void disconnecting(Visit& visit) {
  auto& state = visit.subject().as<CmId>();
  state.disconnected = true;
  if (state.qp) state.qp->as<QueuePair>().failed = true;
}

void channel_created(Visit& visit) {
  const Handle handle = handle_returned(visit.call);
  if (handle.address == nullptr) return;
  if (visit.call.nested) return visit.books.ledger.forget(handle.kind, handle.address);
  record_made(visit, handle.kind, handle.address);
}

void devices_listed(Visit& visit) {
  if (visit.call.error != 0) return;
  for (ibv_context** each = visit.call.result<Op::rdma_get_devices>(); each != nullptr && *each != nullptr;
       ++each) {
    record_library_object(visit, ObjectKind::context, *each);
  }
}

}  // namespace

void track_cm(Table& table) {
  table.track_after({Op::rdma_get_devices}, devices_listed);
  table.track_after({Op::rdma_create_event_channel}, channel_created);
  table.track_after({Op::rdma_create_id}, [](Visit& visit) { id_created(visit); });
  table.track_after({Op::rdma_create_ep}, endpoint_created);
  table.track_after({Op::rdma_get_request}, request_taken);
  table.track_after({Op::rdma_migrate_id}, [](Visit& visit) { note_channel(visit, visit.subject()); });
  table.track_after(
      {Op::rdma_bind_addr, Op::rdma_resolve_addr, Op::rdma_resolve_route, Op::rdma_listen, Op::rdma_connect,
       Op::rdma_accept, Op::rdma_disconnect, Op::rdma_join_multicast, Op::rdma_join_multicast_ex},
      [](Visit& visit) { look_at(visit, visit.subject()); });
  table.track_before({Op::rdma_create_qp, Op::rdma_create_qp_ex, Op::rdma_create_srq, Op::rdma_create_srq_ex},
                     [](Visit& visit) { look_at(visit, visit.subject()); });
  table.track_after({Op::rdma_create_qp}, qp_given_to_id<Op::rdma_create_qp, 2>);
  table.track_after({Op::rdma_create_qp_ex}, qp_given_to_id<Op::rdma_create_qp_ex, 1>);
  table.track_before({Op::rdma_destroy_qp}, note_lent_queue_pair);
  table.track_after({Op::rdma_destroy_qp}, qp_destroyed);
  table.track_after({Op::rdma_create_srq, Op::rdma_create_srq_ex}, srq_created);
  table.track_after({Op::rdma_destroy_srq}, srq_destroyed);
  table.track_after({Op::rdma_destroy_id, Op::rdma_destroy_ep}, id_destroyed);
  table.track_before({Op::rdma_listen}, [](Visit& visit) { visit.subject().as<CmId>().listening = true; });
  table.track_before({Op::rdma_connect, Op::rdma_accept}, connecting);
  table.track_before({Op::rdma_reject, Op::rdma_reject_ece},
                     [](Visit& visit) { visit.subject().as<CmId>().unanswered = false; });
  table.track_before({Op::rdma_disconnect}, disconnecting);
  table.track_after({Op::rdma_get_cm_event}, event_fetched);
  table.track_before({Op::rdma_ack_cm_event}, event_acknowledged);
}

}  // namespace verbstorm::checks
