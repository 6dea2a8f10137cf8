// The QPs, CQs and SRQs that librdmacm makes for an id and steers through their states.

#include "sim/fabric/cm/cm.hpp"

namespace verbstorm::fabric {
namespace {

using State = Id::State;

void datagram_attributes(ibv_qp_attr& attributes, int& mask) {
  attributes.qkey = RDMA_UDP_QKEY;
  if (attributes.qp_state == IBV_QPS_INIT) mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
  if (attributes.qp_state == IBV_QPS_RTS) mask |= IBV_QP_SQ_PSN;
}

int connected_attributes(World& world, const Id& id, ibv_qp_attr& attributes, int& mask) {
  if (id.state > State::connected) return EINVAL;
  const bool knows_peer = id.state >= State::request_received;
  const Offer& peer = id.peer_offer;
  if (attributes.qp_state == IBV_QPS_INIT) {
    constexpr unsigned reads = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    attributes.qp_access_flags =
        knows_peer ? IBV_ACCESS_REMOTE_WRITE | (peer.initiator_depth != 0 ? reads : 0) : 0;
    mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  } else if (attributes.qp_state == IBV_QPS_RTR && knows_peer) {
    attributes.ah_attr = address_vector(world, id);
    attributes.path_mtu = IBV_MTU_1024;
    attributes.dest_qp_num = peer.qp_number;
    attributes.max_dest_rd_atomic = id.passive ? id.offer.responder_resources : peer.initiator_depth;
    mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
            IBV_QP_MIN_RNR_TIMER;
  } else if (attributes.qp_state == IBV_QPS_RTS && knows_peer) {
    // The request sets the retry count of both sides, but each side sets the other's RNR count.
    attributes.timeout = id.ack_timeout;
    attributes.retry_cnt = id.passive ? peer.retry_count : id.offer.retry_count;
    attributes.rnr_retry = peer.rnr_retry_count;
    attributes.max_rd_atomic = id.passive ? id.offer.initiator_depth : peer.responder_resources;
    mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC;
  } else {
    return EINVAL;
  }
  return 0;
}

int make_cq(World& world, Id& id, std::uint32_t size, ibv_comp_channel*& channel, ibv_cq*& cq) {
  Context& context = *context_of(id.verbs);
  channel = create_comp_channel(world, context);
  if (channel == nullptr) return errno;
  cq = create_cq(world, context, static_cast<int>(size), static_cast<rdma_cm_id*>(&id),
                 live<CompChannel>(channel), 0);
  return cq != nullptr ? 0 : errno;
}

// The library frees the send CQ only along with a receive CQ. One that it made alone stays on the id.
void unmake_cqs(World& world, Id& id) {
  if (id.recv_cq == nullptr && id.recv_cq_channel == nullptr) return;
  for (ibv_cq** cq : {&id.recv_cq, &id.send_cq}) {
    if (Cq* made = live<Cq>(std::exchange(*cq, nullptr))) destroy_cq(world, *made);
  }
  for (ibv_comp_channel** channel : {&id.recv_cq_channel, &id.send_cq_channel}) {
    if (auto* made = live<CompChannel>(std::exchange(*channel, nullptr))) destroy_comp_channel(world, *made);
  }
}

int supply_cqs(World& world, Id& id, ibv_qp_init_attr& attributes) {
  int error = 0;
  if (attributes.recv_cq == nullptr && id.recv_cq == nullptr && attributes.cap.max_recv_wr != 0) {
    error = make_cq(world, id, attributes.cap.max_recv_wr, id.recv_cq_channel, id.recv_cq);
  }
  if (error == 0 && attributes.send_cq == nullptr && id.send_cq == nullptr &&
      attributes.cap.max_send_wr != 0) {
    error = make_cq(world, id, attributes.cap.max_send_wr, id.send_cq_channel, id.send_cq);
  }
  if (attributes.send_cq == nullptr) attributes.send_cq = id.send_cq;
  if (attributes.recv_cq == nullptr) attributes.recv_cq = id.recv_cq;
  return error;
}

int make_qp(World& world, Id& id, Pd& pd, ibv_qp_init_attr& attributes) {
  if (const int error = supply_cqs(world, id, attributes)) return error;
  if (attributes.srq == nullptr) attributes.srq = id.srq;
  id.qp = create_qp(world, pd, attributes);
  if (id.qp == nullptr) return errno;
  id.own_qp = static_cast<Qp*>(id.qp);
  return id.datagram() ? move_qp(world, id, {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS})
                       : move_qp(world, id, {IBV_QPS_INIT});
}

Pd* choose_pd(const Id& id, Pd* given) {
  Pd* pd = given != nullptr ? given : live<Pd>(id.pd);
  return pd != nullptr && id.verbs != nullptr && pd->owner == context_of(id.verbs) ? pd : nullptr;
}

}  // namespace

// The program may have destroyed the QP behind the library's back, leaving id.qp dangling.
Qp* qp_of(const Id& id) {
  return id.qp != nullptr ? id.own_qp.get() : nullptr;
}

ibv_ah_attr address_vector(World& world, const Id& id) {
  ibv_ah_attr vector{.is_global = 1, .port_num = 1};
  vector.grh.dgid = to_ibv_gid(Topology::host(*id.path.to, !is_ipv4(id.remote.host)));
  vector.grh.sgid_index = world.topology.gid_index(*id.path.from);
  vector.grh.hop_limit = 64;
  return vector;
}

int init_qp_attr(World& world, Id& id, ibv_qp_attr& attributes, int& mask) {
  if (id.device == nullptr || id.state == State::removed) return wrong_state(id);
  attributes = {.qp_state = attributes.qp_state, .port_num = 1};
  mask = IBV_QP_STATE;
  if (world.profile.iwarp) {
    if (attributes.qp_state == IBV_QPS_RTS) mask = 0;
    return id.state > State::connected && id.state != State::disconnect_received ? EINVAL : 0;
  }
  if (!id.datagram()) return connected_attributes(world, id, attributes, mask);
  datagram_attributes(attributes, mask);
  return 0;
}

int move_qp(World& world, Id& id, std::initializer_list<ibv_qp_state> states) {
  if (id.qp == nullptr) return 0;
  Qp* qp = qp_of(id);
  if (qp == nullptr) return EINVAL;
  for (const ibv_qp_state state : states) {
    ibv_qp_attr attributes{.qp_state = state};
    int mask = IBV_QP_STATE;
    int error = state <= IBV_QPS_RTS ? init_qp_attr(world, id, attributes, mask) : 0;
    if (error == 0) error = modify_qp(world, *qp, attributes, mask);
    if (error != 0) return error;
  }
  return 0;
}

int create_id_qp(World& world, Id& id, Pd* pd, ibv_qp_init_attr& attributes) {
  pd = choose_pd(id, pd);
  if (id.qp != nullptr || pd == nullptr) return EINVAL;
  const int error = make_qp(world, id, *pd, attributes);
  if (error != 0) destroy_id_qp(world, &id);
  if (error == 0) id.pd = pd;
  return error;
}

int create_id_qp_ex(World& world, Id& id, ibv_qp_init_attr_ex& attributes) {
  if ((attributes.comp_mask & ~unsigned{IBV_QP_INIT_ATTR_PD}) != 0) return EOPNOTSUPP;
  ibv_pd* pd = attributes.comp_mask != 0 ? attributes.pd : nullptr;
  if (pd != nullptr && live<Pd>(pd) == nullptr) return EINVAL;
  ibv_qp_init_attr plain{attributes.qp_context, attributes.send_cq, attributes.recv_cq,   attributes.srq,
                         attributes.cap,        attributes.qp_type, attributes.sq_sig_all};
  if (const int error = create_id_qp(world, id, live<Pd>(pd), plain)) return error;
  attributes.send_cq = plain.send_cq;
  attributes.recv_cq = plain.recv_cq;
  attributes.cap = plain.cap;
  return 0;
}

// It needs nothing of the kernel's id, so it works while another thread's rdma_destroy_id waits for an ack.
void destroy_id_qp(World& world, rdma_cm_id* id) {
  auto* owner = static_cast<Id*>(id);
  if (owner == nullptr || owner->life == Pooled::Life::free) return;
  if (Qp* qp = qp_of(*owner)) destroy_qp(world, *qp);
  owner->qp = nullptr;
  unmake_cqs(world, *owner);
}

int create_id_srq(World& world, Id& id, Pd* pd, ibv_srq_init_attr& attributes) {
  pd = choose_pd(id, pd);
  if (pd == nullptr) return EINVAL;
  ibv_srq* srq = create_srq(world, *pd, attributes);
  if (srq == nullptr) return errno;
  id.srq = srq;
  id.pd = pd;
  return 0;
}

void destroy_id_srq(World& world, Id& id) {
  if (Srq* srq = live<Srq>(std::exchange(id.srq, nullptr))) destroy_srq(world, *srq);
  if (id.qp == nullptr) unmake_cqs(world, id);
}

}  // namespace verbstorm::fabric
