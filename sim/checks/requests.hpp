#pragma once

#include "sim/checks/ledger.hpp"

// Small facts about work requests, which the trackers and several rules need.
namespace verbstorm::checks {

// The device reads this request's buffers, rather than filling them or having none.
inline bool sends_data(const ibv_send_wr& request) {
  return request.opcode <= IBV_WR_SEND_WITH_IMM || request.opcode == IBV_WR_SEND_WITH_INV;
}

inline bool fills_buffers(const ibv_send_wr& request) {
  return request.opcode == IBV_WR_RDMA_READ || request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
         request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

inline bool is_inline(const ibv_send_wr& request) {
  return sends_data(request) && (request.send_flags & IBV_SEND_INLINE) != 0;
}

inline bool uses_keys(const ibv_send_wr& request) {
  return sends_data(request) ? !is_inline(request) : fills_buffers(request);
}

// The live MR with this key in the PD of a QP or an SRQ, or null.
inline Object* region_of(const Ledger& ledger, const Object& queue, std::uint32_t lkey) {
  const Object* pd = queue.parent(Parent::pd);
  return pd != nullptr ? ledger.region(*pd, lkey) : nullptr;
}

// Requests that are certain to complete.
inline std::uint32_t completions_due(WorkQueue& queue) {
  std::uint32_t due = 0;
  for (std::uint32_t index = 0; index < queue.size(); ++index) due += queue[index].signalled ? 1U : 0U;
  return due;
}

}  // namespace verbstorm::checks
