// An object is destroyed after all that use it.

#include <algorithm>
#include <cerrno>

#include "sim/checks/table.hpp"
#include "sim/core/units.hpp"

namespace verbstorm::checks::rules {
namespace {

std::vector<Object*> users(const Inspection& inspection) {
  std::vector<Object*> children = inspection.records.ledger.children(inspection.subject());
  std::erase_if(children, [](const Object* child) { return child->excused || child->life != Life::alive; });
  return children;
}

// The kernel counts these users itself, so its refusal is the proof.
void refused(Inspection& inspection) {
  if (!inspection.refused_with(EBUSY) && !inspection.refused_with(EINVAL)) return;
  Object& object = inspection.subject();
  const std::vector<Object*> children = inspection.records.ledger.children(object);
  if (std::ranges::any_of(children, &Object::excused)) return;
  if (!children.empty()) {
    inspection.refusal("destroy-order", {&object, children.front()},
                       "{} on {} failed with {}: it is still used by {}", inspection.call.op, object,
                       errno_name(inspection.call.error), list(children));
  } else if (inspection.call.error == EBUSY) {
    const bool attached = object.ref.kind == ObjectKind::qp && object.as<QueuePair>().groups > 0;
    inspection.refusal("destroy-order", {&object}, "{} on {} failed with EBUSY: it is still {}",
                       inspection.call.op, object, attached ? "attached to a multicast group" : "in use");
  }
}

void destroying_id(Inspection& inspection) {
  Object& id = inspection.subject();
  const Object* qp = id.as<CmId>().qp.get();
  const auto* handle = id.readable<rdma_cm_id>();
  if (qp == nullptr || qp->life != Life::alive || qp->excused || handle == nullptr || handle->qp == nullptr)
    return;
  inspection.report(inspection.records.latent(), "destroy-order", {&id, qp},
                    "rdma_destroy_id was given {} while it still has {}; call rdma_destroy_qp first", id,
                    *qp);
}

void destroying_channel(Inspection& inspection) {
  const Object& channel = inspection.subject();
  if (const auto ids = users(inspection);
      inspection.call.op == Op::rdma_destroy_event_channel && !ids.empty()) {
    inspection.report(inspection.records.latent(), "destroy-order", {&channel, ids.front()},
                      "{} was given {}, which is still used by {}", inspection.call.op, channel, list(ids));
  }
  for (const OpenCall& other : inspection.records.open_calls) {
    if (other.subject != &channel ||
        (other.op != Op::rdma_get_cm_event && other.op != Op::ibv_get_cq_event)) {
      continue;
    }
    inspection.report(inspection.records.latent(), "channel-has-reader", {&channel},
                      "{} was given {} while {} is in {} on it", inspection.call.op, channel,
                      inspection.records.who(other.task), other.op);
  }
}

void closing_device(Inspection& inspection) {
  const std::vector<Object*> children = users(inspection);
  if (children.empty()) return;
  inspection.warn("device-closed-early", {&inspection.subject(), children.front()},
                  "ibv_close_device was given {}, which still has {}; their memory is lost",
                  inspection.subject(), list(children));
  for (Object* child : children) child->excused = true;  // Said once is enough.
}

}  // namespace

void destroy_order(Table& table) {
  table.after({Op::ibv_dealloc_pd, Op::ibv_dereg_mr, Op::ibv_destroy_cq, Op::ibv_destroy_comp_channel,
               Op::ibv_destroy_srq, Op::ibv_destroy_qp},
              refused);
  table.before({Op::rdma_destroy_id}, destroying_id);
  table.before({Op::rdma_destroy_event_channel, Op::ibv_destroy_comp_channel}, destroying_channel);
  table.before({Op::ibv_close_device}, closing_device);
  table.track_after({Op::ibv_attach_mcast}, [](Inspection& inspection) {
    if (inspection.call.error == 0) ++inspection.subject().as<QueuePair>().groups;
  });
  table.track_after({Op::ibv_detach_mcast}, [](Inspection& inspection) {
    auto& qp = inspection.subject().as<QueuePair>();
    if (inspection.call.error == 0 && qp.groups > 0) --qp.groups;
  });
}

}  // namespace verbstorm::checks::rules
