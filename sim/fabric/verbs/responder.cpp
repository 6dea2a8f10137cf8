#include "sim/fabric/verbs/responder.hpp"

namespace verbstorm::fabric {
namespace {

// Any error on the responder's side is the end of its QP.
ibv_wc_status fail(World& world, Qp& qp, ibv_wc_status for_sender) {
  enter_error(world, qp);
  return for_sender;
}

// For an error that has no receive to complete.
ibv_wc_status fail_with_event(World& world, Qp& qp, ibv_wc_status for_sender) {
  if (qp.unreliable) return for_sender;  // It drops the message, and goes on.
  if (world.profile.reports_responder_errors) {
    raise(world, qp, for_sender == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
  }
  return fail(world, qp, for_sender);
}

bool has_receive(const Qp& qp) {
  return !(qp.shared != nullptr ? qp.shared->receives : qp.receives).empty();
}

Receive& take_receive(World& world, Qp& qp) {
  if (qp.shared == nullptr) return qp.receives.pop();
  Srq& srq = *qp.shared;
  Receive& receive = srq.receives.pop();
  if (srq.receives.size() < srq.limits.srq_limit) {
    srq.limits.srq_limit = 0;
    raise(world, srq, IBV_EVENT_SRQ_LIMIT_REACHED);
  }
  return receive;
}

ibv_wc_status not_ready(World& world, Qp& qp) {
  return world.profile.iwarp ? fail(world, qp, IBV_WC_REM_OP_ERR) : IBV_WC_RNR_RETRY_EXC_ERR;
}

ibv_wc_status open_receive(World& world, const Qp& qp, Receive& receive, std::uint64_t length, Buffer& into) {
  std::uint64_t room = 0;
  std::size_t needed = 0;
  for (; needed < receive.sge_count && room < length; ++needed) room += receive.sges()[needed].length;
  if (room < length) return world.profile.short_receive_status;
  const Pd& pd = qp.shared != nullptr ? *qp.shared->domain : *qp.domain;
  const bool opened = into.open(world, pd, receive.sges().first(needed), IBV_ACCESS_LOCAL_WRITE);
  return opened ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR;
}

ibv_wc arrival(const Send& request, ibv_wc_opcode opcode) {
  ibv_wc wc{.opcode = opcode, .byte_len = request.length};
  if (request.opcode == IBV_WR_SEND_WITH_IMM || request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
    wc.imm_data = request.immediate;
    wc.wc_flags = IBV_WC_WITH_IMM;
  }
  return wc;
}

bool is_solicited(const Send& request) {
  return (request.flags & IBV_SEND_SOLICITED) != 0;
}

ibv_wc_status receive_send(World& world, Qp& qp, const Send& request, const Buffer& payload) {
  if (!has_receive(qp)) return not_ready(world, qp);
  Receive& receive = take_receive(world, qp);
  Buffer into;
  ibv_wc wc = arrival(request, IBV_WC_RECV);
  wc.status = open_receive(world, qp, receive, request.length, into);
  if (wc.status == IBV_WC_SUCCESS) into.write(payload);
  if (wc.status == IBV_WC_SUCCESS && request.opcode == IBV_WR_SEND_WITH_INV) {
    if (!invalidate(world, qp, request.immediate)) wc.status = IBV_WC_REM_INV_REQ_ERR;
    wc.invalidated_rkey = request.immediate;
    wc.wc_flags = world.profile.invalidated_flag;
  }
  complete_receive(world, qp, receive, wc, is_solicited(request));
  if (wc.status == IBV_WC_SUCCESS) return IBV_WC_SUCCESS;
  if (wc.status == IBV_WC_LOC_PROT_ERR) return fail(world, qp, IBV_WC_REM_OP_ERR);
  return fail(world, qp,
              wc.status == IBV_WC_REM_INV_REQ_ERR ? wc.status : world.profile.short_receive_sender_status);
}

// A request of no length has no key to check.
ibv_wc_status open_target(World& world, Qp& qp, const Send& request, unsigned access, std::byte*& memory) {
  if ((qp.attributes.qp_access_flags & access) == 0)
    return fail_with_event(world, qp, IBV_WC_REM_INV_REQ_ERR);
  if (request.length == 0) return IBV_WC_SUCCESS;
  memory = remote_memory(world, qp, request, access);
  return memory != nullptr ? IBV_WC_SUCCESS : fail_with_event(world, qp, IBV_WC_REM_ACCESS_ERR);
}

ibv_wc_status receive_write(World& world, Qp& qp, const Send& request, const Buffer& payload) {
  const bool notifies = request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  if (notifies && !has_receive(qp)) return not_ready(world, qp);
  std::byte* memory = nullptr;
  if (const auto status = open_target(world, qp, request, IBV_ACCESS_REMOTE_WRITE, memory)) return status;
  Buffer(memory, request.length, qp.owner->space).write(payload);
  if (notifies) {
    complete_receive(world, qp, take_receive(world, qp), arrival(request, IBV_WC_RECV_RDMA_WITH_IMM),
                     is_solicited(request));
  }
  return IBV_WC_SUCCESS;
}

ibv_wc_status serve_read(World& world, Qp& qp, const Send& request, Buffer& into) {
  std::byte* memory = nullptr;
  if (const auto status = open_target(world, qp, request, IBV_ACCESS_REMOTE_READ, memory)) return status;
  into.write(Buffer(memory, request.length, qp.owner->space));
  return IBV_WC_SUCCESS;
}

ibv_wc_status serve_atomic(World& world, Qp& qp, const Send& request, Buffer& into) {
  std::uint64_t before = 0;
  if (request.address % sizeof before != 0) return fail_with_event(world, qp, IBV_WC_REM_INV_REQ_ERR);
  std::byte* memory = nullptr;
  if (const auto status = open_target(world, qp, request, IBV_ACCESS_REMOTE_ATOMIC, memory)) return status;
  Buffer(&before, sizeof before).write(Buffer(memory, request.length, qp.owner->space));
  std::uint64_t after = before + request.operand;
  if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) after = before == request.operand ? request.swap : before;
  Buffer(memory, request.length, qp.owner->space).write(Buffer(&after, sizeof after));
  into.write(Buffer(&before, sizeof before));
  return IBV_WC_SUCCESS;
}

}  // namespace

Qp* find_responder(World& world, Route& route, std::uint32_t number) {
  Qp* qp = find_qp(world, number);
  if (qp == nullptr || !(qp->in(IBV_QPS_RTR) || qp->in(IBV_QPS_RTS))) return nullptr;
  const Device& device = *qp->owner->device;
  route.far = qp->owner->cable;
  return !device.cut_off && world.topology.carries(route) && device.port == route.to->port ? qp : nullptr;
}

ibv_wc_status respond(World& world, Qp& responder, const Send& request, Buffer& local) {
  if (responder.in(IBV_QPS_RTR) && world.profile.raises_comm_est && !responder.announced_traffic) {
    responder.announced_traffic = true;
    raise(world, responder, IBV_EVENT_COMM_EST);
  }
  switch (request.opcode) {
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return receive_write(world, responder, request, local);
    case IBV_WR_RDMA_READ:
      return serve_read(world, responder, request, local);
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return serve_atomic(world, responder, request, local);
    default:
      return receive_send(world, responder, request, local);
  }
}

void receive_datagram(World& world, Qp& responder, const Qp& sender, const Send& request,
                      const Buffer& payload) {
  constexpr std::uint32_t use_own_key = 1U << 31;
  const std::uint32_t key = (request.key & use_own_key) != 0 ? sender.attributes.qkey : request.key;
  if (!responder.datagram || key != responder.attributes.qkey || !has_receive(responder)) return;
  Receive& receive = take_receive(world, responder);
  ibv_grh header = routing_header(*request.ah.get());
  ibv_wc wc = arrival(request, IBV_WC_RECV);
  wc.byte_len += sizeof header;
  wc.wc_flags |= IBV_WC_GRH;
  wc.src_qp = sender.number;
  Buffer into;
  wc.status = open_receive(world, responder, receive, wc.byte_len, into);
  if (wc.status == IBV_WC_SUCCESS) {
    into.write(Buffer(&header, sizeof header));
    into.write(payload);
  }
  complete_receive(world, responder, receive, wc, is_solicited(request));
  if (wc.status != IBV_WC_SUCCESS) enter_error(world, responder);
}

}  // namespace verbstorm::fabric
