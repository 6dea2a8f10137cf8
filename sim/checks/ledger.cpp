#include "sim/checks/ledger.hpp"

#include <algorithm>

#include "sim/core/invariant.hpp"

namespace verbstorm::checks {
namespace {

// Also drops the links in them, which is what breaks every cycle.
void reset_details(Object& object) {
  switch (object.ref.kind) {
    case ObjectKind::context:
      object.details.emplace<Device>();
      break;
    case ObjectKind::pd:
      object.details.emplace<Domain>();
      break;
    case ObjectKind::mr:
      object.details.emplace<Region>();
      break;
    case ObjectKind::cq:
      object.details.emplace<CompletionQueue>();
      break;
    case ObjectKind::qp:
      object.details.emplace<QueuePair>();
      break;
    case ObjectKind::id:
      object.details.emplace<CmId>();
      break;
    case ObjectKind::event:
      object.details.emplace<CmEvent>();
      break;
    default:
      break;
  }
}

}  // namespace

Ledger::~Ledger() {
  while (newest_ != nullptr) retire(*newest_, {});
}

Object& Ledger::add(ObjectKind kind, const void* handle, CallRecord made) {
  // Two objects cannot share an address: the first has been freed, though no call has said so yet.
  if (Object* previous = find_live(kind, handle)) retire(*previous, {made.op, made.task, made.time});
  invariant(newest_ == nullptr || (!newest_->dead() && newest_->newer == nullptr),
            "the list holds live objects, and ends with the newest");
  const Link object(new Object);
  object->ref = {kind, ++last_number_.at(static_cast<std::size_t>(kind))};
  object->handle = handle;
  object->serial = ++serial_;
  object->made = std::move(made);
  reset_details(*object);
  object->older = std::exchange(newest_, object.get());
  if (object->older != nullptr) object->older->newer = object.get();
  by_address_.set(key(kind, handle), object);
  note_change(*object, true);
  return *object;
}

void Ledger::retire(Object& object, CallRecord destroyed) {
  if (object.dead()) return;
  invariant((object.newer != nullptr ? object.newer->older : newest_) == &object,
            "each live object is in the list, once");
  note_change(object, false);
  object.life = Life::destroyed;
  object.destroyed = std::move(destroyed);
  if (object.older != nullptr) object.older->newer = object.newer;
  (object.newer != nullptr ? object.newer->older : newest_) = object.older;
  if (object.ref.kind == ObjectKind::qp) unindex_queue_pair(object);
  if (object.ref.kind == ObjectKind::mr) unindex_region(object);
  for (Link& parent : object.parents) {
    if (!parent) continue;
    invariant(parent->children > 0, "a parent counts each of its children");
    --parent->children;
    parent.reset();
  }
  reset_details(object);
}

void Ledger::note_change(Object& object, bool made) {
  if (changes && object.ref.kind <= ObjectKind::id) changes->emplace_back(Link(&object), made);
}

void Ledger::forget(ObjectKind kind, const void* handle) {
  if (Object* previous = find(kind, handle)) {
    retire(*previous, {});
    by_address_.erase(key(kind, handle));
  }
}

void Ledger::index_queue_pair(Object& qp) {
  for (const Parent which : {Parent::send_cq, Parent::recv_cq}) {
    if (const Object* cq = qp.parent(which)) queue_pairs_.set(key(*cq, qp.as<QueuePair>().number), &qp);
  }
  invariant(!qp.dead(), "only live QPs are indexed");
  if (Object* pd = qp.parent(Parent::pd)) pd->as<Domain>().queue_pairs.push_back(&qp);
}

void Ledger::unindex_queue_pair(Object& qp) {
  const std::uint32_t number = qp.as<QueuePair>().number;
  for (const Parent which : {Parent::send_cq, Parent::recv_cq}) {
    const Object* cq = qp.parent(which);
    if (cq != nullptr && queue_pair(*cq, number) == &qp) queue_pairs_.erase(key(*cq, number));
  }
  if (Object* pd = qp.parent(Parent::pd)) std::erase(pd->as<Domain>().queue_pairs, &qp);
}

void Ledger::index_region(Object& mr) {
  if (const Object* pd = mr.parent(Parent::pd)) regions_.set(key(*pd, mr.as<Region>().key), &mr);
}

void Ledger::unindex_region(Object& mr) {
  const Object* pd = mr.parent(Parent::pd);
  const std::uint32_t lkey = mr.as<Region>().key;
  if (pd == nullptr || region(*pd, lkey) != &mr) return;
  regions_.erase(key(*pd, lkey));
  if (mr.dead()) past_regions_.at(deregistered_++ % past_regions_.size()) = {&mr, pd->ref, lkey};
}

Object* Ledger::any_region(const Object& pd, std::uint32_t lkey) const {
  for (const PastRegion& past : past_regions_) {
    if (past.pd == pd.ref && past.key == lkey) return past.mr.get();
  }
  for (Object* object = newest_; object != nullptr; object = object->older) {
    if (object->ref.kind == ObjectKind::mr && object->as<Region>().key == lkey) return object;
  }
  return nullptr;
}

std::vector<Object*> Ledger::live() const {
  std::vector<Object*> objects;
  for (Object* object = newest_; object != nullptr; object = object->older) objects.push_back(object);
  std::ranges::reverse(objects);
  return objects;
}

std::vector<Object*> Ledger::children(const Object& parent) const {
  if (parent.children == 0) return {};
  std::vector<Object*> objects = live();
  std::erase_if(objects, [&](const Object* object) { return !object->needs(parent); });
  return objects;
}

}  // namespace verbstorm::checks
