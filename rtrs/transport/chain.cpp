#include "rtrs/transport/chain.hpp"

#include <endian.h>

#include <algorithm>
#include <cassert>
#include <cstring>

namespace rtrs::transport {

Work& Chain::append(ibv_wr_opcode opcode, std::span<const ibv_sge> entries) {
  assert(size_ < works_.size() && entries.size() <= max_entries);
  Work& work = works_[size_++] = {};
  work.request.opcode = opcode;
  work.request.num_sge = static_cast<int>(entries.size());
  std::ranges::copy(entries, work.entries.begin());
  return work;
}

void Chain::send(ibv_sge entry) {
  append(IBV_WR_SEND, {&entry, 1});
}

void Chain::write(std::span<const ibv_sge> entries, std::uint64_t address, std::uint32_t rkey) {
  append(IBV_WR_RDMA_WRITE, entries).request.wr.rdma = {address, rkey};
}

void Chain::write_with_immediate(std::uint32_t immediate, std::span<const ibv_sge> entries,
                                 std::uint64_t address, std::uint32_t rkey) {
  if (sent_immediates_) {
    if (!entries.empty()) write(entries, address, rkey);
    send_with_immediate(immediate, {});
    return;
  }
  Work& work = append(IBV_WR_RDMA_WRITE_WITH_IMM, entries);
  work.request.wr.rdma = {address, rkey};
  work.request.imm_data = htobe32(immediate);
}

void Chain::send_with_immediate(std::uint32_t immediate, wire::Bytes payload) {
  Work& work = append(sent_immediates_ ? IBV_WR_SEND : IBV_WR_SEND_WITH_IMM);
  const std::uint32_t big_endian = htobe32(immediate);
  if (sent_immediates_) {
    std::memcpy(work.payload.data(), &big_endian, sizeof big_endian);
    work.payload_size = sizeof big_endian;
  } else {
    work.request.imm_data = big_endian;
  }
  std::ranges::copy(payload, work.payload.begin() + work.payload_size);
  work.payload_size += static_cast<std::uint32_t>(payload.size());
}

void Chain::send_invalidate(std::uint32_t rkey) {
  append(IBV_WR_SEND_WITH_INV).request.invalidate_rkey = rkey;
}

void Chain::bind(ibv_mw* window, std::uint32_t rkey, ibv_mr* region, wire::Bytes bytes) {
  append(IBV_WR_BIND_MW).request.bind_mw = {
      window,
      rkey,
      {region, reinterpret_cast<std::uintptr_t>(bytes.data()), bytes.size(), IBV_ACCESS_REMOTE_WRITE}};
}

}  // namespace rtrs::transport
