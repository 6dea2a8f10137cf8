#pragma once

#include <array>
#include <bit>
#include <optional>

#include "rtrs/wire/bytes.hpp"

// Requests, responses and heartbeats. Immediates are in host order here, and big-endian on the wire.
namespace rtrs::wire {

enum class MessageType : std::uint16_t { info_request, info_response, write, read, rkey_response };

enum class ImmediateType : std::uint8_t {
  request = 0,
  response = 1,
  response_invalidated = 2,
  heartbeat = 8,
  heartbeat_ack = 9,
};

inline constexpr unsigned payload_bits = 28;
inline constexpr int max_errno = 511;

// How many bits it takes to count from 0 to count - 1.
constexpr unsigned bits(std::uint64_t count) {
  return count <= 1 ? 0 : static_cast<unsigned>(std::bit_width(count - 1));
}

constexpr std::uint32_t immediate(ImmediateType type, std::uint32_t payload = 0) {
  return std::uint32_t{static_cast<std::uint8_t>(type)} << payload_bits | payload;
}
constexpr ImmediateType immediate_type(std::uint32_t value) {
  return static_cast<ImmediateType>(value >> payload_bits);
}

struct RequestImmediate {
  std::uint32_t chunk = 0;
  std::uint32_t offset = 0;  // Of the request header in the chunk: data length + user header length.
  bool operator==(const RequestImmediate&) const = default;
};
std::uint32_t encode(RequestImmediate request, std::size_t queue_depth);
RequestImmediate decode_request_immediate(std::uint32_t value, std::size_t queue_depth);

struct ResponseImmediate {
  std::uint32_t chunk = 0;
  int error = 0;  // A positive errno.
  bool invalidated = false;
  bool operator==(const ResponseImmediate&) const = default;
};
std::uint32_t encode(ResponseImmediate response);
ResponseImmediate decode_response_immediate(std::uint32_t value);

struct Descriptor {
  std::uint64_t address = 0;
  std::uint32_t rkey = 0;
  std::uint32_t length = 0;
  bool operator==(const Descriptor&) const = default;
};
inline constexpr std::size_t descriptor_size = 16;
void store_descriptor(MutableBytes out, std::size_t offset, const Descriptor& descriptor);
Descriptor load_descriptor(Bytes bytes, std::size_t offset);

struct RequestHeader {
  MessageType type = MessageType::write;
  std::uint16_t user_length = 0;
  bool need_invalidate = false;           // Reads only.
  std::optional<Descriptor> buffer;       // Reads only: where the answer goes.
  std::optional<std::uint64_t> sequence;  // With Extensions::sequences: grows with each use of the chunk.
  bool operator==(const RequestHeader&) const = default;
};
// With Extensions::epochs, the sequence number has only this many bits, and the epoch lies above them.
inline constexpr unsigned sequence_bits = 48;
inline constexpr std::uint64_t sequence_mask = (std::uint64_t{1} << sequence_bits) - 1;

inline constexpr std::size_t max_request_header_size = 8 + descriptor_size + 8;
// Returns the length. `out` has room for max_request_header_size.
std::size_t encode(MutableBytes out, const RequestHeader& header);
// Checks the header at `offset`, and that the lengths in it fit the chunk.
std::optional<RequestHeader> decode_request_header(Bytes chunk, std::size_t offset, bool sequenced);

struct RkeyResponse {
  std::uint16_t chunk = 0;
  std::uint32_t rkey = 0;
  bool operator==(const RkeyResponse&) const = default;
};
inline constexpr std::size_t rkey_response_size = 8;
std::array<std::byte, rkey_response_size> encode(RkeyResponse response);
std::optional<RkeyResponse> decode_rkey_response(Bytes bytes);

}  // namespace rtrs::wire
