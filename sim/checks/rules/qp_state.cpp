// A QP changes state in the legal order, and takes work only in a state that can do it.

#include <cerrno>

#include "sim/checks/table.hpp"

namespace verbstorm::checks::rules {
namespace {

std::string_view state_name(ibv_qp_state state) {
  constexpr std::string_view names[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  return state < std::size(names) ? names[state] : "an unknown state";
}

bool is_legal(ibv_qp_state from, ibv_qp_state to) {
  switch (to) {
    case IBV_QPS_RESET:
      return true;
    case IBV_QPS_ERR:
      return from != IBV_QPS_RESET;
    case IBV_QPS_INIT:
      return from == IBV_QPS_RESET || from == IBV_QPS_INIT;
    case IBV_QPS_RTR:
      return from == IBV_QPS_INIT;
    case IBV_QPS_RTS:
      return from >= IBV_QPS_RTR && from <= IBV_QPS_SQE;
    case IBV_QPS_SQD:
      return from == IBV_QPS_RTS || from == IBV_QPS_SQD;
    default:
      return false;
  }
}

enum Types : std::uint8_t { rc = 1, uc = 2, ud = 4 };

// What each step up from RESET must set, after ibv_modify_qp(3).
struct Required {
  ibv_qp_state to;
  int types;
  int attribute;
  const char* name;
};
constexpr Required required[] = {
    {IBV_QPS_INIT, rc | uc | ud, IBV_QP_PKEY_INDEX, "IBV_QP_PKEY_INDEX"},
    {IBV_QPS_INIT, rc | uc | ud, IBV_QP_PORT, "IBV_QP_PORT"},
    {IBV_QPS_INIT, rc | uc, IBV_QP_ACCESS_FLAGS, "IBV_QP_ACCESS_FLAGS"},
    {IBV_QPS_INIT, ud, IBV_QP_QKEY, "IBV_QP_QKEY"},
    {IBV_QPS_RTR, rc | uc, IBV_QP_AV, "IBV_QP_AV"},
    {IBV_QPS_RTR, rc | uc, IBV_QP_PATH_MTU, "IBV_QP_PATH_MTU"},
    {IBV_QPS_RTR, rc | uc, IBV_QP_DEST_QPN, "IBV_QP_DEST_QPN"},
    {IBV_QPS_RTR, rc | uc, IBV_QP_RQ_PSN, "IBV_QP_RQ_PSN"},
    {IBV_QPS_RTR, rc, IBV_QP_MAX_DEST_RD_ATOMIC, "IBV_QP_MAX_DEST_RD_ATOMIC"},
    {IBV_QPS_RTR, rc, IBV_QP_MIN_RNR_TIMER, "IBV_QP_MIN_RNR_TIMER"},
    {IBV_QPS_RTS, rc | uc | ud, IBV_QP_SQ_PSN, "IBV_QP_SQ_PSN"},
    {IBV_QPS_RTS, rc, IBV_QP_MAX_QP_RD_ATOMIC, "IBV_QP_MAX_QP_RD_ATOMIC"},
    {IBV_QPS_RTS, rc, IBV_QP_RETRY_CNT, "IBV_QP_RETRY_CNT"},
    {IBV_QPS_RTS, rc, IBV_QP_RNR_RETRY, "IBV_QP_RNR_RETRY"},
    {IBV_QPS_RTS, rc, IBV_QP_TIMEOUT, "IBV_QP_TIMEOUT"},
};

void transition_refused(Inspection& inspection) {
  Object& object = inspection.subject();
  const auto& qp = object.as<QueuePair>();
  const auto& [handle, attributes, mask] = inspection.call.args<Op::ibv_modify_qp>();
  if (!inspection.refused_with(EINVAL) || !qp.described || qp.managed || (mask & IBV_QP_STATE) == 0) return;
  const ibv_qp_state to = attributes->qp_state;
  if (!is_legal(qp.state, to)) {
    return inspection.refusal("bad-qp-transition", {&object}, "ibv_modify_qp cannot move {} from {} to {}",
                              object, state_name(qp.state), state_name(to));
  }
  const int type = qp.type == IBV_QPT_RC ? rc : qp.type == IBV_QPT_UC ? uc : ud;
  for (const Required& rule : required) {
    if (rule.to != to || qp.state + 1 != to || (rule.types & type) == 0 || (mask & rule.attribute) != 0)
      continue;
    return inspection.refusal("bad-qp-transition", {&object},
                              "ibv_modify_qp needs {} to move {} from {} to {}", rule.name, object,
                              state_name(qp.state), state_name(to));
  }
}

// Many devices take the request and say nothing, so what the ledger is sure of is said before the call.
void posting_send(Inspection& inspection) {
  Object& object = inspection.subject();
  auto& qp = object.as<QueuePair>();
  if (qp.state >= IBV_QPS_RTS || qp.failed || !qp.described) return;
  if (!qp.managed) {
    inspection.overstep("post-before-ready", {&object}, "ibv_post_send on {}, which is in {}, not RTS",
                        object, state_name(qp.state));
  } else if (qp.type != IBV_QPT_UD && qp.id && !qp.id->dead() && !qp.id->as<CmId>().connecting) {
    inspection.overstep("post-before-ready", {&object, qp.id.get()},
                        "ibv_post_send on {} before {} is connected", object, *qp.id);
  }
}

void posting_receive(Inspection& inspection) {
  Object& object = inspection.subject();
  const auto& qp = object.as<QueuePair>();
  if (const Object* srq = object.parent(Parent::srq)) {
    inspection.overstep("receive-bypasses-srq", {&object, srq},
                        "ibv_post_recv on {}, which takes its receives from {}", object, *srq);
  } else if (qp.state == IBV_QPS_RESET && qp.described && !qp.managed && !qp.failed) {
    inspection.overstep("post-before-ready", {&object}, "ibv_post_recv on {}, which is in RESET", object);
  }
}

}  // namespace

void qp_state(Table& table) {
  table.after({Op::ibv_modify_qp}, transition_refused);
  table.before({Op::ibv_post_send}, posting_send);
  table.before({Op::ibv_post_recv}, posting_receive);
}

}  // namespace verbstorm::checks::rules
