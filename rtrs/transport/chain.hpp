#pragma once

#include <array>

#include "rtrs/transport/handles.hpp"
#include "rtrs/wire/io.hpp"

namespace rtrs::transport {

inline constexpr std::size_t max_entries = 6;
// An immediate that travels in a SEND, and an rkey response after it.
inline constexpr std::size_t max_inline = sizeof(std::uint32_t) + wire::rkey_response_size;

// A work request that holds all it refers to, so that it can wait for room in the send queue.
struct Work {
  ibv_send_wr request;
  std::array<ibv_sge, max_entries> entries;
  std::array<std::byte, max_inline> payload;
  std::uint32_t payload_size;
};

// The work requests of one message, in order.
class Chain {
 public:
  explicit Chain(bool sent_immediates) : sent_immediates_(sent_immediates) {}

  void send(ibv_sge entry);
  void write(std::span<const ibv_sge> entries, std::uint64_t address, std::uint32_t rkey);
  void write_with_immediate(std::uint32_t immediate, std::span<const ibv_sge> entries = {},
                            std::uint64_t address = 0, std::uint32_t rkey = 0);
  void send_with_immediate(std::uint32_t immediate, wire::Bytes payload);
  void send_invalidate(std::uint32_t rkey);
  void bind(ibv_mw* window, std::uint32_t rkey, ibv_mr* region, wire::Bytes bytes);

  [[nodiscard]] std::span<const Work> works() const { return std::span(works_).first(size_); }

 private:
  Work& append(ibv_wr_opcode opcode, std::span<const ibv_sge> entries = {});

  bool sent_immediates_;
  std::size_t size_ = 0;
  std::array<Work, 4> works_;
};

}  // namespace rtrs::transport
