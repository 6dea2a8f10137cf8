#include "sim/checks/arguments.hpp"
#include "sim/checks/labels.hpp"
#include "sim/checks/tracking.hpp"

namespace verbstorm::checks {
namespace {

void note_device(Inspection& inspection, Object& id, const rdma_cm_id& handle) {
  if (handle.verbs == nullptr) return;
  if (id.parent(Parent::context) == nullptr) {
    Object& context = record_library_object(inspection, ObjectKind::context, handle.verbs);
    id.set_parent(Parent::context, &context);
    ++context.as<Device>().ids;
  }
  // Later id->pd may be the program's own, and dangle.
  if (handle.pd == nullptr || std::exchange(id.as<CmId>().saw_pd, true)) return;
  Object& pd = record_library_object(inspection, ObjectKind::pd, handle.pd);
  if (pd.adopted) id.parent(Parent::context)->as<Device>().default_pd = &pd;
}

// librdmacm hangs objects on an id without a call that returns them.
void look_at(Inspection& inspection, Object& id) {
  const auto* handle = id.readable<rdma_cm_id>();
  if (handle == nullptr) return;
  note_device(inspection, id, *handle);
  Ledger& ledger = inspection.records.ledger;
  // A synchronous id keeps its last event, which the program may acknowledge.
  if (handle->event != nullptr && ledger.find_live(ObjectKind::event, handle->event) == nullptr) {
    ledger.forget(ObjectKind::event, handle->event);
  }
}

void note_channel(Inspection& inspection, Object& id) {
  const auto* handle = id.readable<rdma_cm_id>();
  if (handle == nullptr) return;
  Object* channel = inspection.records.ledger.find_live(ObjectKind::event_channel, handle->channel);
  if (channel == nullptr) inspection.records.ledger.forget(ObjectKind::event_channel, handle->channel);
  id.set_parent(Parent::channel, channel);
}

Object* note_queue_pair(Inspection& inspection, Object& id) {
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
    Object& part = record_library_object(inspection, kind, address);
    if (part.owner == Owner::library) state.automatic.at(index) = &part;
  }
  const std::uint64_t before = inspection.records.ledger.serial();
  Object& qp = record_made(inspection, ObjectKind::qp, handle->qp);
  if (qp.serial > before) describe(inspection, qp);
  qp.label = completed(id.label, qp.label);
  qp.as<QueuePair>().managed = true;
  qp.as<QueuePair>().id = &id;
  state.qp = &qp;
  state.saw_pd = true;
  return &qp;
}

template <Op op, std::size_t position>
void qp_given_to_id(Inspection& inspection) {
  if (inspection.call.error != 0) return;
  const auto* attributes = std::get<position>(inspection.call.args<op>());
  if (Object* qp = note_queue_pair(inspection, inspection.subject())) {
    describe_queues(*qp, attributes->cap, attributes->sq_sig_all != 0);
  }
}

// The real library's destroys are seen one by one, and may fail; the fabric's are not.
void retire_part(Inspection& inspection, const Link& part) {
  if (!part || part->life != Life::alive || part->refused) return;
  if (inspection.call.error != 0) part->excused = true;
  if (!part->excused) inspection.records.ledger.retire(*part, inspection.call_record());
}

// A program may hang a QP of its own on the id, for the library to move and destroy.
void note_lent_queue_pair(Inspection& inspection) {
  const auto* handle = inspection.subject().readable<rdma_cm_id>();
  if (handle == nullptr || handle->qp == nullptr) return;
  Object* qp = inspection.records.ledger.find_live(ObjectKind::qp, handle->qp);
  if (qp == nullptr) return;
  qp->as<QueuePair>().managed = true;
  inspection.subject().as<CmId>().qp = qp;
}

void qp_destroyed(Inspection& inspection) {
  auto& state = inspection.subject().as<CmId>();
  retire_part(inspection, state.qp);
  const bool gone = state.qp && state.qp->dead();
  // librdmacm frees the CQs that it made only if the receive CQ is among them (cma.c: ucma_destroy_cqs).
  const bool frees_cqs = state.automatic[2] != nullptr;
  for (const Link& part : state.automatic) {
    if (gone && frees_cqs) retire_part(inspection, part);
    if (part && gone && !frees_cqs) part->owner = Owner::program;
    if (part && !gone) part->excused = true;
  }
  if (inspection.call.error != 0) return;
  if (state.qp) state.qp->as<QueuePair>().id.reset();
  state.qp.reset();
  state.automatic = {};
}

void srq_created(Inspection& inspection) {
  const auto* handle = inspection.subject().readable<rdma_cm_id>();
  if (inspection.call.error != 0 || handle == nullptr || handle->srq == nullptr) return;
  Object& srq = record_made(inspection, ObjectKind::srq, handle->srq);
  describe(inspection, srq);
  inspection.subject().as<CmId>().srq = &srq;
}

void srq_destroyed(Inspection& inspection) {
  retire_part(inspection, std::exchange(inspection.subject().as<CmId>().srq, nullptr));
}

Object* id_created(Inspection& inspection) {
  const Handle handle = handle_returned(inspection.call);
  if (handle.address == nullptr) return nullptr;
  if (inspection.call.nested) {
    inspection.records.ledger.forget(handle.kind, handle.address);
    return nullptr;
  }
  Object& id = record_made(inspection, ObjectKind::id, handle.address);
  note_channel(inspection, id);
  look_at(inspection, id);
  return &id;
}

void endpoint_created(Inspection& inspection) {
  const ibv_qp_init_attr* attributes = std::get<3>(inspection.call.args<Op::rdma_create_ep>());
  Object* id = id_created(inspection);
  Object* qp = id != nullptr ? note_queue_pair(inspection, *id) : nullptr;
  if (qp != nullptr && attributes != nullptr)
    describe_queues(*qp, attributes->cap, attributes->sq_sig_all != 0);
}

void request_taken(Inspection& inspection) {
  if (Object* child = id_created(inspection)) {
    child->label = completed(inspection.subject().label, {child->label.side});
    child->as<CmId>().unanswered = true;
    note_queue_pair(inspection, *child);
  }
}

// Runs while the id's record is still whole.
void id_destroyed(Inspection& inspection) {
  Object& id = inspection.subject();
  if (inspection.call.op == Op::rdma_destroy_ep) {
    qp_destroyed(inspection);
    srq_destroyed(inspection);
  }
  if (inspection.call.error != 0) return;
  for (const Link& part : id.as<CmId>().automatic) {
    if (part) part->owner = Owner::program;  // Nobody else can destroy it now.
  }
  Object* context = id.parent(Parent::context);
  if (context == nullptr || context->dead() || --context->as<Device>().ids > 0) return;
  const Link pd = std::exchange(context->as<Device>().default_pd, nullptr);
  if (pd && pd->children == 0) inspection.records.ledger.retire(*pd, inspection.call_record());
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

void event_fetched(Inspection& inspection) {
  const auto* event = static_cast<const rdma_cm_event*>(handle_returned(inspection.call).address);
  Ledger& ledger = inspection.records.ledger;
  if (event == nullptr) return;
  if (inspection.call.nested) return ledger.forget(ObjectKind::event, event);
  Object* id = ledger.find_live(ObjectKind::id, event->id);
  Object* holder = id;
  if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST && event->listen_id != nullptr) {
    holder = ledger.find_live(ObjectKind::id, event->listen_id);
    id = &record_made(inspection, ObjectKind::id, event->id);
    id->label = completed(holder != nullptr ? holder->label : Label{}, {id->label.side});
    id->as<CmId>().unanswered = true;
    note_channel(inspection, *id);
  }
  Object& record = ledger.add(ObjectKind::event, event, inspection.call_record());
  record.process = process_id(inspection.records.environment);
  record.as<CmEvent>() = {event->event, holder};
  if (holder != nullptr)
    holder->unacked = {holder->unacked.count + 1, inspection.open.task, record.made.time};
  if (id == nullptr) return;
  record.about = id->ref;
  record.label = id->label;
  // The unacknowledged event keeps the id's memory, even if its destroy has begun.
  note_device(inspection, *id, *event->id);
  note_event(*id, *event);
}

// Before the call, which frees the event and lets a waiting destroy go on.
void event_acknowledged(Inspection& inspection) {
  if (!inspection.open.subject) return;
  if (const Link holder = inspection.subject().as<CmEvent>().holder) --holder->unacked.count;
  inspection.records.ledger.retire(inspection.subject(), inspection.call_record());
}

void connecting(Inspection& inspection) {
  note_lent_queue_pair(inspection);
  inspection.subject().as<CmId>().connecting = true;
  inspection.subject().as<CmId>().unanswered = false;
}

void disconnecting(Inspection& inspection) {
  auto& state = inspection.subject().as<CmId>();
  state.disconnected = true;
  if (state.qp) state.qp->as<QueuePair>().failed = true;
}

void channel_created(Inspection& inspection) {
  const Handle handle = handle_returned(inspection.call);
  if (handle.address == nullptr) return;
  if (inspection.call.nested) return inspection.records.ledger.forget(handle.kind, handle.address);
  record_made(inspection, handle.kind, handle.address);
}

void devices_listed(Inspection& inspection) {
  if (inspection.call.error != 0) return;
  for (ibv_context** each = inspection.call.result<Op::rdma_get_devices>();
       each != nullptr && *each != nullptr; ++each) {
    record_library_object(inspection, ObjectKind::context, *each);
  }
}

}  // namespace

void track_cm(Table& table) {
  table.track_after({Op::rdma_get_devices}, devices_listed);
  table.track_after({Op::rdma_create_event_channel}, channel_created);
  table.track_after({Op::rdma_create_id}, [](Inspection& inspection) { id_created(inspection); });
  table.track_after({Op::rdma_create_ep}, endpoint_created);
  table.track_after({Op::rdma_get_request}, request_taken);
  table.track_after({Op::rdma_migrate_id},
                    [](Inspection& inspection) { note_channel(inspection, inspection.subject()); });
  table.track_after(
      {Op::rdma_bind_addr, Op::rdma_resolve_addr, Op::rdma_resolve_route, Op::rdma_listen, Op::rdma_connect,
       Op::rdma_accept, Op::rdma_disconnect, Op::rdma_join_multicast, Op::rdma_join_multicast_ex},
      [](Inspection& inspection) { look_at(inspection, inspection.subject()); });
  table.track_before({Op::rdma_create_qp, Op::rdma_create_qp_ex, Op::rdma_create_srq, Op::rdma_create_srq_ex},
                     [](Inspection& inspection) { look_at(inspection, inspection.subject()); });
  table.track_after({Op::rdma_create_qp}, qp_given_to_id<Op::rdma_create_qp, 2>);
  table.track_after({Op::rdma_create_qp_ex}, qp_given_to_id<Op::rdma_create_qp_ex, 1>);
  table.track_before({Op::rdma_destroy_qp}, note_lent_queue_pair);
  table.track_after({Op::rdma_destroy_qp}, qp_destroyed);
  table.track_after({Op::rdma_create_srq, Op::rdma_create_srq_ex}, srq_created);
  table.track_after({Op::rdma_destroy_srq}, srq_destroyed);
  table.track_after({Op::rdma_destroy_id, Op::rdma_destroy_ep}, id_destroyed);
  table.track_before({Op::rdma_listen},
                     [](Inspection& inspection) { inspection.subject().as<CmId>().listening = true; });
  table.track_before({Op::rdma_connect, Op::rdma_accept}, connecting);
  table.track_before({Op::rdma_reject, Op::rdma_reject_ece},
                     [](Inspection& inspection) { inspection.subject().as<CmId>().unanswered = false; });
  table.track_before({Op::rdma_disconnect}, disconnecting);
  table.track_after({Op::rdma_get_cm_event}, event_fetched);
  table.track_before({Op::rdma_ack_cm_event}, event_acknowledged);
}

}  // namespace verbstorm::checks
