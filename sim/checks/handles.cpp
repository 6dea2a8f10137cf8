#include "sim/checks/handles.hpp"

#include "sim/checks/arguments.hpp"
#include "sim/checks/rebirth.hpp"

namespace verbstorm::checks {
namespace {

// librdmacm makes these without a call that returns them, so in its own calls a dead one's address may
// well be a new one's.
bool made_unseen(ObjectKind kind) {
  return kind == ObjectKind::id || kind == ObjectKind::event || kind == ObjectKind::event_channel;
}

// A destroy waits for the events that were fetched, and until then whoever has them may use the object.
bool is_usable(const Inspection& inspection, const Object& object) {
  if (object.life != Life::being_destroyed) return object.life == Life::alive;
  return object.unacked.count > 0 || object.unacked_async.count > 0 ||
         (inspection.call.nested && object.destroyed.task == inspection.open.task);
}

[[gnu::cold]] void stop_second_destroy(Inspection& inspection, const Object& object) {
  const std::string who = inspection.records.who(object.destroyed.task);
  if (object.ref.kind == ObjectKind::event) {
    inspection.stop("double-ack", {&object}, "{} was given {}, which {} had acknowledged at {}",
                    inspection.call.op, object, who, seconds(object.destroyed.time));
  } else if (object.dead()) {
    inspection.stop("double-destroy", {&object}, "{} was given {}, which {} had destroyed at {}",
                    inspection.call.op, object, who, seconds(object.destroyed.time));
  } else {
    inspection.stop("double-destroy", {&object}, "{} was given {}, which {} was already destroying",
                    inspection.call.op, object, who);
  }
}

// Calls on an id go through its channel's descriptor, and calls on a verbs object through its context.
void check_carrier(Inspection& inspection, const Object& object) {
  const Object* carrier =
      object.parent(object.ref.kind == ObjectKind::id ? Parent::channel : Parent::context);
  if (carrier == nullptr || !carrier->dead()) [[likely]] {
    return;
  }
  const Op op = inspection.call.op;
  // These touch only the QP or the SRQ.
  if (op == Op::rdma_destroy_qp || op == Op::rdma_destroy_srq || op == Op::ibv_ack_cq_events) return;
  inspection.stop_use_of_destroyed(*carrier, &object);
}

[[gnu::cold]] bool check_odd_subject(Inspection& inspection, Handle handle, Object* object, bool destroys) {
  if (handle.address == nullptr) {
    // A nested call with a null handle comes from the program's own, which has been judged.
    if (!inspection.call.nested) {
      inspection.stop("null-handle", {}, "{} was given a null {}", inspection.call.op, name(handle.kind));
    }
    return false;
  }
  const bool live_event = handle.kind == ObjectKind::event && object != nullptr && !object->dead();
  if (inspection.call.nested && made_unseen(handle.kind) && !live_event) {
    // The program's own call on the same object does the bookkeeping, if there is one.
    return inspection.call.op == Op::rdma_get_cm_event || inspection.call.op == Op::rdma_create_id;
  }
  if (object == nullptr || (object->dead() && is_reborn(inspection.records, *object))) {
    inspection.records.made_unseen.insert(handle.kind);
    object = &inspection.records.ledger.add(handle.kind, handle.address, inspection.call_record());
    object->owner = Owner::unknown;
  } else if (object->life != Life::alive && (destroys || handle.kind == ObjectKind::event)) {
    stop_second_destroy(inspection, *object);
  } else if (!is_usable(inspection, *object)) {
    inspection.stop_use_of_destroyed(*object);
  } else if (inspection.call.nested) {
    check_carrier(inspection, *object);
  }
  inspection.open.subject = object;
  return true;
}

}  // namespace

bool check_handles(Inspection& inspection, bool destroys) {
  const Handles handles = handles_given(inspection.call);
  if (handles.count == 0) return true;
  const Ledger& ledger = inspection.records.ledger;
  const Handle first = handles.items[0];
  Object* subject = ledger.find(first.kind, first.address);
  if (subject != nullptr && subject->life == Life::alive && !inspection.call.nested) [[likely]] {
    inspection.open.subject = subject;
    check_carrier(inspection, *subject);
  } else if (!check_odd_subject(inspection, first, subject, destroys)) {
    return false;
  }
  for (std::size_t index = 1; index < handles.count && !inspection.stopped; ++index) {
    const Object* object = ledger.find(handles.items[index].kind, handles.items[index].address);
    if (object == nullptr || is_usable(inspection, *object) ||
        (object->dead() && is_reborn(inspection.records, *object)))
      continue;
    if (!inspection.call.nested || !made_unseen(object->ref.kind)) inspection.stop_use_of_destroyed(*object);
  }
  return true;
}

}  // namespace verbstorm::checks
