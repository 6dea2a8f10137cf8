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
bool is_usable(const Visit& visit, const Object& object) {
  if (object.life != Life::being_destroyed) return object.life == Life::alive;
  return object.unacked.count > 0 || object.unacked_async.count > 0 ||
         (visit.call.nested && object.destroyed.task == visit.open.task);
}

[[gnu::cold]] void stop_second_destroy(Visit& visit, const Object& object) {
  const std::string who = visit.books.who(object.destroyed.task);
  if (object.ref.kind == ObjectKind::event) {
    visit.stop("double-ack", {&object}, "{} was given {}, which {} had acknowledged at {}", visit.call.op,
               object, who, seconds(object.destroyed.time));
  } else if (object.dead()) {
    visit.stop("double-destroy", {&object}, "{} was given {}, which {} had destroyed at {}", visit.call.op,
               object, who, seconds(object.destroyed.time));
  } else {
    visit.stop("double-destroy", {&object}, "{} was given {}, which {} was already destroying", visit.call.op,
               object, who);
  }
}

// Calls on an id go through its channel's descriptor, and calls on a verbs object through its context.
void check_carrier(Visit& visit, const Object& object) {
  const Object* carrier =
      object.parent(object.ref.kind == ObjectKind::id ? Parent::channel : Parent::context);
  if (carrier == nullptr || !carrier->dead()) [[likely]] {
    return;
  }
  const Op op = visit.call.op;
  // These touch only the QP or the SRQ.
  if (op == Op::rdma_destroy_qp || op == Op::rdma_destroy_srq || op == Op::ibv_ack_cq_events) return;
  visit.stop_use_of_destroyed(*carrier, &object);
}

[[gnu::cold]] bool check_odd_subject(Visit& visit, Handle handle, Object* object, bool destroys) {
  if (handle.address == nullptr) {
    // A nested call with a null handle comes from the program's own, which has been judged.
    if (!visit.call.nested) {
      visit.stop("null-handle", {}, "{} was given a null {}", visit.call.op, name(handle.kind));
    }
    return false;
  }
  const bool live_event = handle.kind == ObjectKind::event && object != nullptr && !object->dead();
  if (visit.call.nested && made_unseen(handle.kind) && !live_event) {
    // The program's own call on the same object does the bookkeeping, if there is one.
    return visit.call.op == Op::rdma_get_cm_event || visit.call.op == Op::rdma_create_id;
  }
  if (object == nullptr || (object->dead() && is_reborn(visit.books, *object))) {
    visit.books.made_unseen.insert(handle.kind);
    object = &visit.books.ledger.add(handle.kind, handle.address, visit.moment());
    object->owner = Owner::unknown;
  } else if (object->life != Life::alive && (destroys || handle.kind == ObjectKind::event)) {
    stop_second_destroy(visit, *object);
  } else if (!is_usable(visit, *object)) {
    visit.stop_use_of_destroyed(*object);
  } else if (visit.call.nested) {
    check_carrier(visit, *object);
  }
  visit.open.subject = object;
  return true;
}

}  // namespace

bool check_handles(Visit& visit, bool destroys) {
  const Handles handles = handles_given(visit.call);
  if (handles.count == 0) return true;
  const Ledger& ledger = visit.books.ledger;
  const Handle first = handles.items[0];
  Object* subject = ledger.find(first.kind, first.address);
  if (subject != nullptr && subject->life == Life::alive && !visit.call.nested) [[likely]] {
    visit.open.subject = subject;
    check_carrier(visit, *subject);
  } else if (!check_odd_subject(visit, first, subject, destroys)) {
    return false;
  }
  for (std::size_t index = 1; index < handles.count && !visit.stopped; ++index) {
    const Object* object = ledger.find(handles.items[index].kind, handles.items[index].address);
    if (object == nullptr || is_usable(visit, *object) || (object->dead() && is_reborn(visit.books, *object)))
      continue;
    if (!visit.call.nested || !made_unseen(object->ref.kind)) visit.stop_use_of_destroyed(*object);
  }
  return true;
}

}  // namespace verbstorm::checks
