// Posting: checks a work request, and copies it into its queue. Keys and payload are looked at later.

#include <algorithm>
#include <cstring>

#include "sim/fabric/verbs/verbs.hpp"

namespace verbstorm::fabric {
namespace {

constexpr std::uint64_t max_message = 1U << 31;

bool is_atomic(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

bool is_local(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_BIND_MW || opcode == IBV_WR_LOCAL_INV;
}

bool supports(const Profile& profile, const Qp& qp, ibv_wr_opcode opcode) {
  if (qp.unreliable && (opcode == IBV_WR_RDMA_READ || is_atomic(opcode))) return false;
  switch (opcode) {
    case IBV_WR_SEND:
      return true;
    case IBV_WR_SEND_WITH_IMM:
      return !profile.iwarp;
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_READ:
    case IBV_WR_SEND_WITH_INV:
      return !qp.datagram;
    default:
      return (opcode == IBV_WR_RDMA_WRITE_WITH_IMM || is_atomic(opcode) || is_local(opcode)) &&
             !qp.datagram && !profile.iwarp;
  }
}

std::span<const ibv_sge> sges_of(const ibv_send_wr& wr) {
  return {wr.sg_list, is_local(wr.opcode) ? 0 : static_cast<std::size_t>(wr.num_sge)};
}

std::uint64_t length_of(const ibv_send_wr& wr) {
  std::uint64_t length = 0;
  for (const ibv_sge& sge : sges_of(wr)) length += sge.length;
  return length;
}

bool is_inline(const ibv_send_wr& wr) {
  return (wr.send_flags & IBV_SEND_INLINE) != 0;
}

int check(const Profile& profile, const Qp& qp, const ibv_send_wr& wr) {
  const int invalid = profile.bad_request;
  const ibv_qp_cap& cap = qp.attributes.cap;
  if (!supports(profile, qp, wr.opcode) || wr.num_sge < 0) return invalid;
  if (sges_of(wr).size() > cap.max_send_sge) return invalid;
  const std::uint64_t length = length_of(wr);
  if (length > (is_inline(wr) ? cap.max_inline_data : max_message)) return invalid;
  if (is_atomic(wr.opcode) && length != sizeof(std::uint64_t)) return invalid;
  if (profile.iwarp && is_inline(wr) && wr.opcode == IBV_WR_RDMA_READ) return invalid;
  if (qp.datagram && wr.wr.ud.ah == nullptr) return invalid;
  return wr.opcode == IBV_WR_BIND_MW && wr.bind_mw.mw == nullptr ? invalid : 0;
}

void copy_target(Send& request, const Qp& qp, const ibv_send_wr& wr) {
  if (qp.datagram) {
    request.ah = live<Ah>(wr.wr.ud.ah);
    request.remote_qp = wr.wr.ud.remote_qpn;
    request.key = wr.wr.ud.remote_qkey;
  } else if (is_atomic(wr.opcode)) {
    request.address = wr.wr.atomic.remote_addr;
    request.key = wr.wr.atomic.rkey;
    request.operand = wr.wr.atomic.compare_add;
    request.swap = wr.wr.atomic.swap;
  } else if (wr.opcode == IBV_WR_BIND_MW) {
    request.window = live<Mw>(wr.bind_mw.mw);
    request.stored_key = wr.bind_mw.mw->rkey;
    request.key = wr.bind_mw.rkey;
    request.region = live<Mr>(wr.bind_mw.bind_info.mr);
    request.address = wr.bind_mw.bind_info.addr;
    request.operand = wr.bind_mw.bind_info.length;
    request.window_access = wr.bind_mw.bind_info.mw_access_flags;
  } else {
    request.address = wr.wr.rdma.remote_addr;
    request.key = wr.wr.rdma.rkey;
  }
}

void copy_inline(World& world, Send& request, const ibv_send_wr& wr) {
  if (request.length == 0) return;
  std::byte* into = request.copy = static_cast<std::byte*>(world.arena.take(request.length));
  for (const ibv_sge& sge : sges_of(wr)) {
    if (sge.length != 0) std::memcpy(into, reinterpret_cast<const void*>(sge.addr), sge.length);
    into += sge.length;
  }
}

void enqueue(World& world, Qp& qp, const ibv_send_wr& wr) {
  const std::span<const ibv_sge> sges = is_inline(wr) ? std::span<const ibv_sge>() : sges_of(wr);
  Send& request = *new (world.arena.take(Send::size_for(sges.size()))) Send;
  request.sge_count = static_cast<std::uint32_t>(sges.size());
  std::ranges::copy(sges, request.sges().begin());
  request.sequence = ++qp.send_slots.posted;
  request.wr_id = wr.wr_id;
  request.opcode = wr.opcode;
  request.flags = wr.send_flags | (qp.signal_all ? unsigned{IBV_SEND_SIGNALED} : 0U);
  request.immediate = wr.imm_data;
  request.length = static_cast<std::uint32_t>(length_of(wr));
  request.due = qp.last_due;
  copy_target(request, qp, wr);
  if (is_inline(wr)) copy_inline(world, request, wr);
  qp.sends.push(request);
  if (qp.unsent == nullptr && qp.in(IBV_QPS_RTS)) qp.unsent = &request;
}

bool has_send_slots(World& world, Qp& qp, std::uint32_t count) {
  const auto has_room = [&] { return qp.send_slots.used() + count <= qp.attributes.cap.max_send_wr; };
  if (!has_room() && !world.profile.slots_freed_by_poll) catch_up(world, qp);
  return has_room();
}

int post_one(World& world, Qp& qp, const ibv_send_wr& wr) {
  if (qp.owner->error != 0) return qp.owner->error;
  if (!qp.in(IBV_QPS_RTS) && !qp.in(IBV_QPS_ERR)) return world.profile.send_too_early;
  if (const int error = check(world.profile, qp, wr)) return error;
  if (!has_send_slots(world, qp, 1)) return world.profile.queue_full;
  enqueue(world, qp, wr);
  return 0;
}

int post_one(World& world, Fifo<Receive>& queue, const ibv_recv_wr& wr, bool has_room, std::uint32_t max_sge,
             std::uint32_t sequence) {
  if (!has_room) return world.profile.queue_full;
  const auto count = static_cast<std::uint32_t>(wr.num_sge);
  if (count > max_sge || (count == 0 && world.profile.receive_needs_sge)) return world.profile.bad_request;
  Receive& request = *new (world.arena.take(Receive::size_for(count))) Receive;
  request.sge_count = count;
  std::copy_n(wr.sg_list, count, request.sges().begin());
  request.sequence = sequence;
  request.wr_id = wr.wr_id;
  queue.push(request);
  return 0;
}

int post_one(World& world, Qp& qp, const ibv_recv_wr& wr) {
  if (qp.owner->error != 0) return qp.owner->error;
  if (qp.shared != nullptr || (qp.in(IBV_QPS_RESET) && !world.profile.iwarp)) return EINVAL;
  const ibv_qp_cap& cap = qp.attributes.cap;
  Occupancy& slots = qp.receive_slots;
  const int error =
      post_one(world, qp.receives, wr, slots.used() < cap.max_recv_wr, cap.max_recv_sge, slots.posted + 1);
  if (error == 0) ++slots.posted;
  return error;
}

int post_one(World& world, Srq& srq, const ibv_recv_wr& wr) {
  if (srq.owner->error != 0) return srq.owner->error;
  return post_one(world, srq.receives, wr, srq.receives.size() < srq.limits.max_wr, srq.limits.max_sge, 0);
}

// Those before the first bad one stay posted.
template <typename Queue, typename Request>
int post_chain(World& world, Queue& queue, Request* request, Request** bad) {
  for (; request != nullptr; request = request->next) {
    if (const int error = post_one(world, queue, *request)) {
      if (bad != nullptr) *bad = request;
      return error;
    }
  }
  return 0;
}

}  // namespace

int post_send(World& world, Qp& qp, ibv_send_wr* request, ibv_send_wr** bad) {
  qp.last_due = std::max(qp.last_due, world.environment.now() + world.data_latency());
  const bool was_idle = qp.unsent == nullptr;
  int error = post_chain(world, qp, request, bad);
  if (world.profile.doorbell_hides_error && was_idle && qp.unsent != nullptr) error = 0;
  if (!qp.in(IBV_QPS_ERR)) {
    ring_doorbell(world, qp);
  } else if (world.profile.late_post != Profile::LatePost::never_completes) {
    flush_soon(world, qp);
  }
  return error;
}

int check_batch(World& world, Qp& qp, const ibv_send_wr& first) {
  std::uint32_t count = 0;
  for (const ibv_send_wr* request = &first; request != nullptr; request = request->next, ++count) {
    if (const int error = check(world.profile, qp, *request)) return error;
  }
  return has_send_slots(world, qp, count) ? 0 : world.profile.queue_full;
}

int post_recv(World& world, Qp& qp, ibv_recv_wr* request, ibv_recv_wr** bad) {
  const int error = post_chain(world, qp, request, bad);
  if (qp.in(IBV_QPS_ERR) && world.profile.late_post == Profile::LatePost::flushes) flush_soon(world, qp);
  return error;
}

int post_srq_recv(World& world, Srq& srq, ibv_recv_wr* request, ibv_recv_wr** bad) {
  return post_chain(world, srq, request, bad);
}

int bind_mw(World& world, Qp& qp, Mw& mw, ibv_mw_bind& bind) {
  ibv_send_wr request{.wr_id = bind.wr_id, .opcode = IBV_WR_BIND_MW, .send_flags = bind.send_flags};
  request.bind_mw = {&mw, ibv_inc_rkey(mw.rkey), bind.bind_info};
  const int error = post_send(world, qp, &request, nullptr);
  if (error == 0) mw.rkey = request.bind_mw.rkey;
  return error;
}

void release(World& world, Send& request) {
  if (request.copy != nullptr) world.arena.give(request.copy, request.length);
  world.arena.give(&request, Send::size_for(request.sge_count));
}

void release(World& world, Receive& request) {
  world.arena.give(&request, Receive::size_for(request.sge_count));
}

}  // namespace verbstorm::fabric
