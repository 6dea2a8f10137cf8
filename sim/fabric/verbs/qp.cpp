// Making, finding and destroying queue pairs.

#include "sim/fabric/cm/cm.hpp"

namespace verbstorm::fabric {
namespace {

// A QP's number is its place in the pool, under a byte that keeps a successor from getting its packets.
constexpr std::uint32_t first_number = 17;
constexpr std::uint32_t place_mask = 0xffff;
constexpr std::size_t max_qps = 0xff00;

bool fits(const Profile& profile, const ibv_qp_cap& cap, bool shares_receives) {
  if (cap.max_send_wr > profile.max_queue || cap.max_send_sge > profile.max_sge) return false;
  if (cap.max_inline_data > profile.max_inline) return false;
  return shares_receives || (cap.max_recv_wr <= profile.max_queue && cap.max_recv_sge <= profile.max_sge);
}

ibv_qp_cap granted(const Profile& profile, ibv_qp_cap cap, bool shares_receives) {
  cap.max_send_wr = queue_size(profile, cap.max_send_wr);
  cap.max_recv_wr = shares_receives ? 0 : queue_size(profile, cap.max_recv_wr);
  if (shares_receives) cap.max_recv_sge = 0;
  if (profile.inline_fills_sges)
    cap.max_inline_data = std::clamp<std::uint32_t>(cap.max_send_sge * sizeof(ibv_sge), cap.max_inline_data,
                                                    profile.max_inline);
  return cap;
}

void count_use(Qp& qp, int change) {
  for (Child* used : std::initializer_list<Child*>{qp.domain, qp.sends_to, qp.receives_to, qp.shared}) {
    if (used != nullptr) used->users += static_cast<std::uint32_t>(change);
  }
}

}  // namespace

ibv_qp* create_qp(World& world, Pd& pd, ibv_qp_init_attr& attributes) {
  if (pd.owner->error != 0) return refuse(pd.owner->error);
  const bool datagram = attributes.qp_type == IBV_QPT_UD && !world.profile.iwarp;
  const bool unreliable = attributes.qp_type == IBV_QPT_UC && !world.profile.iwarp;
  if (attributes.qp_type != IBV_QPT_RC && !datagram && !unreliable) return refuse(EOPNOTSUPP);
  const auto is_sibling = [&](const Child* child) { return child != nullptr && child->owner == pd.owner; };
  Cq* send_cq = live<Cq>(attributes.send_cq);
  Cq* recv_cq = live<Cq>(attributes.recv_cq);
  Srq* srq = live<Srq>(attributes.srq);
  if (!is_sibling(send_cq) || !is_sibling(recv_cq) || (attributes.srq != nullptr && !is_sibling(srq)) ||
      !fits(world.profile, attributes.cap, srq != nullptr)) {
    return refuse(EINVAL);
  }
  if (world.qps.size() >= max_qps) return refuse(ENOMEM);

  Qp& qp = create_child(world.qps, *pd.owner);
  qp.qp_context = attributes.qp_context;
  qp.pd = qp.domain = &pd;
  qp.send_cq = qp.sends_to = send_cq;
  qp.recv_cq = qp.receives_to = recv_cq;
  qp.srq = qp.shared = srq;
  qp.handle = qp.index;
  qp.qp_num = qp.number = (qp.generation & 0xff) << 16 | (qp.index + first_number);
  qp.qp_type = attributes.qp_type;
  qp.datagram = datagram;
  qp.unreliable = unreliable;
  qp.signal_all = attributes.sq_sig_all != 0;
  qp.attributes.cap = granted(world.profile, attributes.cap, srq != nullptr);
  if (!world.profile.hides_rounding) attributes.cap = qp.attributes.cap;
  count_use(qp, 1);
  return &qp;
}

int query_qp(World& /*world*/, Qp& qp, ibv_qp_attr& attributes, int mask, ibv_qp_init_attr& initial) {
  if (qp.owner->error != 0) return qp.owner->error;
  attributes = qp.attributes;
  attributes.cur_qp_state = attributes.qp_state;
  initial = {qp.qp_context,  qp.sends_to, qp.receives_to, qp.shared,
             attributes.cap, qp.qp_type,  qp.signal_all};
  if ((mask & IBV_QP_STATE) != 0) qp.state = attributes.qp_state;
  return 0;
}

int destroy_qp(World& world, Qp& qp) {
  if (qp.users != 0) return busy(qp);
  if (world.profile.iwarp) {
    catch_up(world, qp);
    enter_error(world, qp);
  }
  discard_work(world, qp);
  if (world.profile.purges_on_destroy) purge_completions(world, qp);
  count_use(qp, -1);
  qp.life = Pooled::Life::closing;
  if (Id* connecting = qp.stream.get()) await_attempt(world, *connecting);
  settle_async_events(world, *qp.owner, qp.async_events);
  return destroy_child(world.qps, qp);
}

Qp* find_qp(World& world, std::uint32_t number) {
  Qp* qp = world.qps.find((number & place_mask) - first_number);
  return qp != nullptr && qp->number == number ? qp : nullptr;
}

void stop_timers(World& world, Qp& qp) {
  world.stop(qp.transmit_timer);
  world.stop(qp.answer_timer);
  world.stop(qp.retry_timer);
}

void discard_work(World& world, Qp& qp) {
  stop_timers(world, qp);
  while (!qp.sends.empty()) release(world, qp.sends.pop());
  while (!qp.receives.empty()) release(world, qp.receives.pop());
  qp.unsent = nullptr;
  qp.send_slots = qp.receive_slots = {};
  qp.stall = Qp::Stall::none;
  qp.answer_lost = qp.announced_traffic = false;
  qp.timeouts = qp.rnr_naks = 0;
  qp.buffered_bytes = 0;
  qp.attributes.qp_state = IBV_QPS_RESET;
  end_stream(world, qp);
}

}  // namespace verbstorm::fabric
