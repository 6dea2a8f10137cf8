// A queue pair's state machine, and the flush that follows an error.

#include "sim/fabric/cm/cm.hpp"

namespace verbstorm::fabric {
namespace {

struct Masks {
  int required = 0;
  int optional = 0;
};

struct Transition {
  ibv_qp_state from;
  ibv_qp_state to;
  Masks connected;
  Masks datagram;
};

constexpr int placement = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr int when_ready =
    IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MIG_STATE;

// What a UC QP has no use for.
constexpr int for_answers = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER |
                            IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;

// From the InfiniBand specification. Any state may also go to RESET, and any other to the error state.
constexpr Transition transitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, {placement | IBV_QP_ACCESS_FLAGS}, {placement | IBV_QP_QKEY}},
    {IBV_QPS_INIT, IBV_QPS_INIT, {0, placement | IBV_QP_ACCESS_FLAGS}, {0, placement | IBV_QP_QKEY}},
    {IBV_QPS_INIT,
     IBV_QPS_RTR,
     {IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
          IBV_QP_MIN_RNR_TIMER,
      IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
     {0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY}},
    {IBV_QPS_RTR,
     IBV_QPS_RTS,
     {IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
      when_ready},
     {IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY}},
    {IBV_QPS_RTS, IBV_QPS_RTS, {0, when_ready}, {0, IBV_QP_CUR_STATE | IBV_QP_QKEY}},
};

bool is_legal(const Qp& qp, ibv_qp_state to, int mask) {
  const int others = mask & ~IBV_QP_STATE;
  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && !qp.in(IBV_QPS_RESET))) return others == 0;
  for (const Transition& transition : transitions) {
    if (!qp.in(transition.from) || transition.to != to) continue;
    Masks masks = qp.datagram ? transition.datagram : transition.connected;
    if (qp.unreliable) masks = {masks.required & ~for_answers, masks.optional & ~for_answers};
    return (others & ~masks.optional) == masks.required;
  }
  return false;
}

bool in_range(const Profile& profile, const ibv_qp_attr& wanted, int mask) {
  const auto exceeds = [mask](int bit, unsigned value, unsigned most) {
    return (mask & bit) != 0 && value > most;
  };
  return !(exceeds(IBV_QP_PORT, wanted.port_num - 1U, 0) ||
           exceeds(IBV_QP_PKEY_INDEX, wanted.pkey_index, 0) || exceeds(IBV_QP_TIMEOUT, wanted.timeout, 31) ||
           exceeds(IBV_QP_MIN_RNR_TIMER, wanted.min_rnr_timer, 31) ||
           exceeds(IBV_QP_RETRY_CNT, wanted.retry_cnt, 7) || exceeds(IBV_QP_RNR_RETRY, wanted.rnr_retry, 7) ||
           exceeds(IBV_QP_MAX_QP_RD_ATOMIC, wanted.max_rd_atomic, profile.max_reads) ||
           exceeds(IBV_QP_MAX_DEST_RD_ATOMIC, wanted.max_dest_rd_atomic, profile.max_reads));
}

void copy_attributes(ibv_qp_attr& into, const ibv_qp_attr& from, int mask) {
  const auto copy = [&](int bit, auto member) {
    if ((mask & bit) != 0) into.*member = from.*member;
  };
  copy(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
  copy(IBV_QP_PORT, &ibv_qp_attr::port_num);
  copy(IBV_QP_QKEY, &ibv_qp_attr::qkey);
  copy(IBV_QP_AV, &ibv_qp_attr::ah_attr);
  copy(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
  copy(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
  copy(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
  copy(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
  copy(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
  copy(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn);
  copy(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
  copy(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
  copy(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer);
  copy(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
}

int modify_roce(World& world, Qp& qp, const ibv_qp_attr& wanted, ibv_qp_state to, int mask) {
  if (!is_legal(qp, to, mask) || !in_range(world.profile, wanted, mask)) return EINVAL;
  if ((mask & IBV_QP_AV) != 0) {
    if (const int error = find_route(world, *qp.owner, wanted.ah_attr, qp.route)) return error;
  }
  copy_attributes(qp.attributes, wanted, mask);
  if (to == IBV_QPS_ERR) {
    qp.in(IBV_QPS_ERR) ? flush_soon(world, qp) : enter_error(world, qp);
  } else if (to == IBV_QPS_RESET) {
    discard_work(world, qp);
    if (world.profile.purges_on_destroy) purge_completions(world, qp);
  } else {
    qp.attributes.qp_state = to;
  }
  return 0;
}

// Only the connection manager can make an iWARP QP ready, and there is no way back from an error.
int modify_iwarp(World& world, Qp& qp, ibv_qp_state to) {
  if (to == IBV_QPS_ERR || (to == IBV_QPS_SQD && qp.in(IBV_QPS_RTS))) {
    catch_up(world, qp);
    enter_error(world, qp);
  } else if (qp.in(IBV_QPS_RESET) || qp.in(IBV_QPS_INIT)) {
    if (to == IBV_QPS_RTS) return EINVAL;
    qp.attributes.qp_state = IBV_QPS_INIT;
  }
  return 0;
}

void flush(World& world, Qp& qp) {
  bool intact = true;  // What was answered before the error keeps its answer.
  while (!qp.sends.empty()) {
    Send& request = qp.sends.pop();
    intact = intact && request.answered <= qp.failed_at;
    if (!request.reported) complete_send(world, qp, request, intact ? request.status : IBV_WC_WR_FLUSH_ERR);
    intact = intact && request.status == IBV_WC_SUCCESS;
    release(world, request);
  }
  while (!qp.receives.empty()) {
    complete_receive(world, qp, qp.receives.pop(), {.status = IBV_WC_WR_FLUSH_ERR, .opcode = IBV_WC_RECV});
  }
}

}  // namespace

int modify_qp(World& world, Qp& qp, ibv_qp_attr& attributes, int mask) {
  if (qp.owner->error != 0) return qp.owner->error;
  const bool moves = (mask & IBV_QP_STATE) != 0;
  const ibv_qp_state to = moves ? attributes.qp_state : qp.attributes.qp_state;
  const int error =
      world.profile.iwarp ? modify_iwarp(world, qp, to) : modify_roce(world, qp, attributes, to, mask);
  if (error == 0 && moves) qp.state = to;
  return error;
}

void enter_error(World& world, Qp& qp) {
  if (qp.in(IBV_QPS_ERR) || qp.owner->error != 0) return;
  qp.attributes.qp_state = IBV_QPS_ERR;
  qp.failed_at = world.environment.now();
  qp.unsent = nullptr;
  stop_timers(world, qp);
  if (world.profile.iwarp) {
    flush(world, qp);
    end_stream(world, qp);
  } else {
    flush_soon(world, qp);
  }
  if (qp.shared != nullptr && world.profile.raises_last_wqe) raise(world, qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void flush_soon(World& world, Qp& qp) {
  if (qp.answer_timer != 0 || (qp.sends.empty() && qp.receives.empty())) return;
  world.start<&Qp::answer_timer, flush>(qp, world.environment.now() + world.data_latency());
}

}  // namespace verbstorm::fabric
