#include "sim/fabric/verbs/verbs.hpp"

#include "sim/core/invariant.hpp"

namespace verbstorm::fabric {

ibv_srq* create_srq(World& world, Pd& pd, ibv_srq_init_attr& attributes) {
  if (pd.owner->error != 0) return refuse(pd.owner->error);
  ibv_srq_attr& limits = attributes.attr;
  if (limits.max_wr == 0 || limits.max_wr > world.profile.max_queue ||
      limits.max_sge > world.profile.max_sge) {
    return refuse(EINVAL);
  }
  limits.max_wr = queue_size(world.profile, limits.max_wr);
  Srq& srq = create_child(world.srqs, *pd.owner);
  ++pd.users;
  srq.pd = srq.domain = &pd;
  srq.srq_context = attributes.srq_context;
  srq.handle = srq.index;
  srq.limits = {limits.max_wr, limits.max_sge, 0};
  return &srq;
}

int modify_srq(World& world, Srq& srq, ibv_srq_attr& attributes, int mask) {
  if (srq.owner->error != 0) return srq.owner->error;
  ibv_srq_attr limits = srq.limits;
  if ((mask & IBV_SRQ_MAX_WR) != 0) {
    if (world.profile.iwarp) return EOPNOTSUPP;
    if (attributes.max_wr > world.profile.max_queue ||
        attributes.max_wr < std::max(srq.receives.size(), 1U)) {
      return EINVAL;
    }
    limits.max_wr = queue_size(world.profile, attributes.max_wr);
  }
  if ((mask & IBV_SRQ_LIMIT) != 0) limits.srq_limit = attributes.srq_limit;
  if (limits.srq_limit > limits.max_wr) return EINVAL;
  srq.limits = limits;
  return 0;
}

int query_srq(World& /*world*/, Srq& srq, ibv_srq_attr& attributes) {
  attributes = srq.limits;
  return srq.owner->error;
}

int destroy_srq(World& world, Srq& srq) {
  if (srq.users != 0) return busy(srq);
  srq.life = Pooled::Life::closing;
  while (!srq.receives.empty()) release(world, srq.receives.pop());
  invariant(srq.domain->users > 0, "a PD counts each of its users");
  --srq.domain->users;
  settle_async_events(world, *srq.owner, srq.async_events);
  return destroy_child(world.srqs, srq);
}

}  // namespace verbstorm::fabric
