// An object is destroyed after all that use it.

#include <algorithm>
#include <cerrno>

#include "sim/checks/table.hpp"
#include "sim/core/units.hpp"

namespace verbstorm::checks::rules {
namespace {

std::vector<Object*> users(const Visit& visit) {
  std::vector<Object*> children = visit.books.ledger.children(visit.subject());
  std::erase_if(children, [](const Object* child) { return child->excused || child->life != Life::alive; });
  return children;
}

// The kernel counts these users itself, so its refusal is the proof.
void refused(Visit& visit) {
  if (!visit.refused_with(EBUSY) && !visit.refused_with(EINVAL)) return;
  Object& object = visit.subject();
  const std::vector<Object*> children = visit.books.ledger.children(object);
  if (std::ranges::any_of(children, &Object::excused)) return;
  if (!children.empty()) {
    visit.refusal("destroy-order", {&object, children.front()},
                  "{} on {} failed with {}: it is still used by {}", visit.call.op, object,
                  errno_name(visit.call.error), list(children));
  } else if (visit.call.error == EBUSY) {
    const bool attached = object.ref.kind == ObjectKind::qp && object.as<QueuePair>().groups > 0;
    visit.refusal("destroy-order", {&object}, "{} on {} failed with EBUSY: it is still {}", visit.call.op,
                  object, attached ? "attached to a multicast group" : "in use");
  }
}

void destroying_id(Visit& visit) {
  Object& id = visit.subject();
  const Object* qp = id.as<CmId>().qp.get();
  const auto* handle = id.readable<rdma_cm_id>();
  if (qp == nullptr || qp->life != Life::alive || qp->excused || handle == nullptr || handle->qp == nullptr)
    return;
  visit.report(visit.books.latent(), "destroy-order", {&id, qp},
               "rdma_destroy_id was given {} while it still has {}; call rdma_destroy_qp first", id, *qp);
}

void destroying_channel(Visit& visit) {
  const Object& channel = visit.subject();
  if (const auto ids = users(visit); visit.call.op == Op::rdma_destroy_event_channel && !ids.empty()) {
    visit.report(visit.books.latent(), "destroy-order", {&channel, ids.front()},
                 "{} was given {}, which is still used by {}", visit.call.op, channel, list(ids));
  }
  for (const OpenCall& other : visit.books.open_calls) {
    if (other.subject != &channel ||
        (other.op != Op::rdma_get_cm_event && other.op != Op::ibv_get_cq_event)) {
      continue;
    }
    visit.report(visit.books.latent(), "channel-has-reader", {&channel},
                 "{} was given {} while {} is in {} on it", visit.call.op, channel,
                 visit.books.who(other.task), other.op);
  }
}

void closing_device(Visit& visit) {
  const std::vector<Object*> children = users(visit);
  if (children.empty()) return;
  visit.warn("device-closed-early", {&visit.subject(), children.front()},
             "ibv_close_device was given {}, which still has {}; their memory is lost", visit.subject(),
             list(children));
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
  table.track_after({Op::ibv_attach_mcast}, [](Visit& visit) {
    if (visit.call.error == 0) ++visit.subject().as<QueuePair>().groups;
  });
  table.track_after({Op::ibv_detach_mcast}, [](Visit& visit) {
    auto& qp = visit.subject().as<QueuePair>();
    if (visit.call.error == 0 && qp.groups > 0) --qp.groups;
  });
}

}  // namespace verbstorm::checks::rules
