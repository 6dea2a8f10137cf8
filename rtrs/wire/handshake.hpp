#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rtrs/wire/io.hpp"

// The messages that set a path up. Encoders write whatever they are given; decoders refuse what is malformed.
namespace rtrs::wire {

inline constexpr std::uint16_t protocol_magic = 0x1BBD;
inline constexpr std::uint16_t protocol_version = 0x0200;
inline constexpr std::size_t max_connections = 4096;  // On one path.
inline constexpr std::size_t max_paths = 128;         // In one session.
inline constexpr std::size_t max_name_length = 254;
inline constexpr std::size_t connection_message_size = 56;
inline constexpr std::size_t info_request_size = 272;

using Uuid = std::array<std::byte, 16>;
using ConnectionMessage = std::array<std::byte, connection_message_size>;

// This stack's additions, in bytes that the kernel reserves. The client offers them, and they apply only if
// the server's response repeats them.
struct Extensions {
  bool sent_immediates = false;  // For iWARP: each immediate travels at the start of a SEND.
  bool sequences = false;        // A sequence number follows each request header.
  bool epochs = false;           // The top bits of that number are the path's epoch.
  bool operator==(const Extensions&) const = default;
};

struct ConnectionRequest {
  std::uint16_t magic = protocol_magic;
  std::uint16_t version = protocol_version;
  std::uint16_t cid = 0;
  std::uint16_t connection_count = 0;
  std::uint16_t reconnect_count = 0;
  Uuid path{};
  Uuid session{};
  bool first = false;  // The server may create the session.
  Extensions extensions;
  bool operator==(const ConnectionRequest&) const = default;
};
ConnectionMessage encode(const ConnectionRequest& request);
std::optional<ConnectionRequest> decode_connection_request(Bytes bytes);

struct ConnectionResponse {
  std::uint16_t magic = protocol_magic;
  std::uint16_t version = protocol_version;
  int error = 0;  // A positive errno, in a reject.
  std::uint16_t queue_depth = 0;
  std::uint32_t max_io_size = 0;
  std::uint32_t max_header_size = 0;
  bool new_rkey = false;
  Extensions extensions;

  [[nodiscard]] std::uint64_t chunk_size() const { return std::uint64_t{max_io_size} + max_header_size; }
  bool operator==(const ConnectionResponse&) const = default;
};
ConnectionMessage encode(const ConnectionResponse& response);
std::optional<ConnectionResponse> decode_accept(Bytes bytes);
// The positive errno that a reject carries, or ECONNRESET if it carries none.
int decode_reject(Bytes bytes);

bool valid_name(std::string_view name);
std::array<std::byte, info_request_size> encode_info_request(std::string_view name);
std::optional<std::string> decode_info_request(Bytes bytes);

constexpr std::size_t info_response_size(std::size_t descriptors) {
  return 8 + descriptor_size * descriptors;
}
// `out` has room for info_response_size().
void encode_info_response(MutableBytes out, std::span<const Descriptor> descriptors);
// One descriptor for each chunk, however the server grouped them.
std::optional<std::vector<Descriptor>> decode_info_response(Bytes bytes, std::size_t queue_depth,
                                                            std::uint32_t chunk_size);

}  // namespace rtrs::wire
