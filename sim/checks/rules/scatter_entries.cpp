// Whatever a work request points at exists: its buffers lie in a live MR of the queue's PD, with the rights
// that it needs, and its address handle or window is alive.

#include "sim/checks/rebirth.hpp"
#include "sim/checks/requests.hpp"
#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

[[gnu::cold]] void report_key(Inspection& inspection, const Object& pd, std::uint32_t lkey) {
  Object& queue = inspection.subject();
  // A failed QP flushes its requests without reading them, and drain markers rely on that.
  if (pd.owner == Owner::unknown || (queue.ref.kind == ObjectKind::qp && queue.as<QueuePair>().failed))
    return;
  const Object* mr = inspection.records.ledger.any_region(pd, lkey);
  // A PD that was made unseen may be another name for the queue's: a parent domain, or an imported one.
  if (mr != nullptr && !mr->dead() && mr->parent(Parent::pd) != nullptr &&
      mr->parent(Parent::pd)->owner == Owner::unknown)
    return;
  if (mr == nullptr || (mr->dead() && inspection.records.made_unseen.contains(ObjectKind::mr))) {
    // In somebody's program, the MR may come from a function that is not intercepted.
    inspection.report(inspection.records.latent(), "bad-sge", {&queue, &pd},
                      "{} on {} has an lkey that no MR of {} has", inspection.call.op, queue, pd);
  } else if (mr->dead()) {
    inspection.error("bad-sge", {mr, &queue}, "{} on {} has the lkey of {}, which {} deregistered at {}",
                     inspection.call.op, queue, *mr, inspection.records.who(mr->destroyed.task),
                     seconds(mr->destroyed.time));
  } else {
    inspection.error("bad-sge", {mr, &queue}, "{} on {} has the lkey of {}, which is not in the queue's {}",
                     inspection.call.op, queue, *mr, pd);
  }
}

void check_entries(Inspection& inspection, const ibv_sge* entries, int count, bool written) {
  const Object& queue = inspection.subject();
  const Object* pd = queue.parent(Parent::pd);
  if (pd == nullptr) return;
  for (int index = 0; index < count; ++index) {
    const ibv_sge& entry = entries[index];
    if (entry.length == 0) continue;
    Object* mr = inspection.records.ledger.region(*pd, entry.lkey);
    if (mr == nullptr) return report_key(inspection, *pd, entry.lkey);
    const auto& region = mr->as<Region>();
    const std::uint64_t offset = entry.addr - region.start;
    if (offset > region.length || entry.length > region.length - offset) {
      // No offset in the message: for a stray buffer it would differ from one process to the next.
      inspection.error("bad-sge", {mr, &queue},
                       "{} on {} has a buffer of {} bytes that is not within the {} of {}",
                       inspection.call.op, queue, entry.length, region.length, *mr);
    } else if (written && (region.access & IBV_ACCESS_LOCAL_WRITE) == 0) {
      inspection.error("bad-sge", {mr, &queue},
                       "{} on {} would write to {}, which lacks IBV_ACCESS_LOCAL_WRITE", inspection.call.op,
                       queue, *mr);
    }
  }
}

void check_alive(Inspection& inspection, ObjectKind kind, const void* handle) {
  const Object* object = inspection.records.ledger.find(kind, handle);
  if (handle == nullptr) {
    inspection.stop("null-handle", {&inspection.subject()}, "ibv_post_send on {} was given a null {}",
                    inspection.subject(), name(kind));
  } else if (object != nullptr && object->dead() && !is_reborn(inspection.records, *object)) {
    inspection.stop_use_of_destroyed(*object);
  }
}

void check_send_entries(Inspection& inspection) {
  const auto& qp = inspection.subject().as<QueuePair>();
  for (const auto* wr = std::get<1>(inspection.call.args<Op::ibv_post_send>()); wr != nullptr;
       wr = wr->next) {
    if (uses_keys(*wr)) check_entries(inspection, wr->sg_list, wr->num_sge, fills_buffers(*wr));
    if (qp.type == IBV_QPT_UD) check_alive(inspection, ObjectKind::ah, wr->wr.ud.ah);
    if (wr->opcode == IBV_WR_BIND_MW) {
      check_alive(inspection, ObjectKind::mw, wr->bind_mw.mw);
      if (wr->bind_mw.bind_info.length > 0) check_alive(inspection, ObjectKind::mr, wr->bind_mw.bind_info.mr);
    }
  }
}

template <Op op>
void check_receive_entries(Inspection& inspection) {
  for (const auto* wr = std::get<1>(inspection.call.args<op>()); wr != nullptr; wr = wr->next) {
    check_entries(inspection, wr->sg_list, wr->num_sge, true);
  }
}

}  // namespace

void scatter_entries(Table& table) {
  table.before({Op::ibv_post_send}, check_send_entries);
  table.before({Op::ibv_post_recv}, check_receive_entries<Op::ibv_post_recv>);
  table.before({Op::ibv_post_srq_recv}, check_receive_entries<Op::ibv_post_srq_recv>);
}

}  // namespace verbstorm::checks::rules
