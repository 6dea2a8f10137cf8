#include "rtrs/wire/handshake.hpp"

#include <algorithm>
#include <cerrno>

namespace rtrs::wire {
namespace {

// The last reserved byte of both connection messages: the one that a later kernel is least likely to use.
constexpr std::size_t extensions_offset = 55;
constexpr std::uint8_t sent_immediates_bit = 0x1;
constexpr std::uint8_t sequences_bit = 0x2;
constexpr std::uint8_t epochs_bit = 0x4;
constexpr std::uint32_t new_rkey_flag = 0x2;
constexpr std::size_t name_offset = 2;

void store_extensions(MutableBytes out, Extensions extensions) {
  store(out, extensions_offset,
        static_cast<std::uint8_t>((extensions.sent_immediates ? sent_immediates_bit : 0) |
                                  (extensions.sequences ? sequences_bit : 0) |
                                  (extensions.epochs ? epochs_bit : 0)));
}

Extensions load_extensions(Bytes bytes) {
  const auto flags = load<std::uint8_t>(bytes, extensions_offset);
  return {.sent_immediates = (flags & sent_immediates_bit) != 0,
          .sequences = (flags & sequences_bit) != 0,
          .epochs = (flags & sequences_bit) != 0 && (flags & epochs_bit) != 0};
}

bool same_protocol(std::uint16_t magic, std::uint16_t version) {
  return magic == protocol_magic && version >> 8 == protocol_version >> 8;
}

bool has_type(Bytes bytes, MessageType type) {
  return load<std::uint16_t>(bytes, 0) == static_cast<std::uint16_t>(type);
}

}  // namespace

ConnectionMessage encode(const ConnectionRequest& request) {
  ConnectionMessage out{};
  store(out, 2, request.magic);
  store(out, 4, request.version);
  store(out, 6, request.cid);
  store(out, 8, request.connection_count);
  store(out, 10, request.reconnect_count);
  std::ranges::copy(request.path, out.begin() + 12);
  std::ranges::copy(request.session, out.begin() + 28);
  store<std::uint8_t>(out, 44, request.first ? 1 : 0);
  store_extensions(out, request.extensions);
  return out;
}

std::optional<ConnectionRequest> decode_connection_request(Bytes bytes) {
  if (bytes.size() < connection_message_size) return std::nullopt;
  ConnectionRequest request{.magic = load<std::uint16_t>(bytes, 2),
                            .version = load<std::uint16_t>(bytes, 4),
                            .cid = load<std::uint16_t>(bytes, 6),
                            .connection_count = load<std::uint16_t>(bytes, 8),
                            .reconnect_count = load<std::uint16_t>(bytes, 10),
                            .first = (load<std::uint8_t>(bytes, 44) & 1) != 0,
                            .extensions = load_extensions(bytes)};
  std::ranges::copy(bytes.subspan(12, sizeof(Uuid)), request.path.begin());
  std::ranges::copy(bytes.subspan(28, sizeof(Uuid)), request.session.begin());
  if (!same_protocol(request.magic, request.version)) return std::nullopt;
  if (request.connection_count > max_connections || request.cid >= request.connection_count)
    return std::nullopt;
  return request;
}

ConnectionMessage encode(const ConnectionResponse& response) {
  ConnectionMessage out{};
  store(out, 0, response.magic);
  store(out, 2, response.version);
  store(out, 4, static_cast<std::uint16_t>(-response.error));
  store(out, 6, response.queue_depth);
  store(out, 8, response.max_io_size);
  store(out, 12, response.max_header_size);
  store<std::uint32_t>(out, 16, response.new_rkey ? new_rkey_flag : 0);
  store_extensions(out, response.extensions);
  return out;
}

std::optional<ConnectionResponse> decode_accept(Bytes bytes) {
  if (bytes.size() < connection_message_size || load<std::uint16_t>(bytes, 4) != 0) return std::nullopt;
  const ConnectionResponse response{.magic = load<std::uint16_t>(bytes, 0),
                                    .version = load<std::uint16_t>(bytes, 2),
                                    .queue_depth = load<std::uint16_t>(bytes, 6),
                                    .max_io_size = load<std::uint32_t>(bytes, 8),
                                    .max_header_size = load<std::uint32_t>(bytes, 12),
                                    .new_rkey = (load<std::uint32_t>(bytes, 16) & new_rkey_flag) != 0,
                                    .extensions = load_extensions(bytes)};
  if (!same_protocol(response.magic, response.version) || response.queue_depth == 0) return std::nullopt;
  if (response.max_io_size == 0 || response.max_header_size < max_request_header_size) return std::nullopt;
  // Otherwise a chunk and an offset would not fit an immediate. This also bounds the client's memory.
  if (bits(response.queue_depth) + bits(response.chunk_size()) > payload_bits) return std::nullopt;
  return response;
}

int decode_reject(Bytes bytes) {
  if (bytes.size() < connection_message_size) return ECONNRESET;
  const int error = -static_cast<std::int16_t>(load<std::uint16_t>(bytes, 4));
  return error > 0 && error <= max_errno ? error : ECONNRESET;
}

bool valid_name(std::string_view name) {
  constexpr std::string_view forbidden("/.\0", 3);
  return !name.empty() && name.size() <= max_name_length && name.find_first_of(forbidden) == name.npos;
}

std::array<std::byte, info_request_size> encode_info_request(std::string_view name) {
  std::array<std::byte, info_request_size> out{};
  store(out, 0, static_cast<std::uint16_t>(MessageType::info_request));
  std::ranges::copy(std::as_bytes(std::span(name.substr(0, max_name_length + 1))), out.begin() + name_offset);
  return out;
}

std::optional<std::string> decode_info_request(Bytes bytes) {
  if (bytes.size() < info_request_size || !has_type(bytes, MessageType::info_request)) return std::nullopt;
  std::string name(reinterpret_cast<const char*>(bytes.data()) + name_offset, max_name_length + 1);
  name.resize(std::min(name.find('\0'), name.size()));
  if (!valid_name(name)) return std::nullopt;
  return name;
}

void encode_info_response(MutableBytes out, std::span<const Descriptor> descriptors) {
  store(out, 0, static_cast<std::uint16_t>(MessageType::info_response));
  store(out, 2, static_cast<std::uint16_t>(descriptors.size()));
  store<std::uint32_t>(out, 4, 0);
  for (std::size_t i = 0; i < descriptors.size(); ++i)
    store_descriptor(out, info_response_size(i), descriptors[i]);
}

std::optional<std::vector<Descriptor>> decode_info_response(Bytes bytes, std::size_t queue_depth,
                                                            std::uint32_t chunk_size) {
  if (bytes.size() < info_response_size(0) || !has_type(bytes, MessageType::info_response))
    return std::nullopt;
  const std::size_t count = load<std::uint16_t>(bytes, 2);
  if (count == 0 || queue_depth % count != 0 || bytes.size() < info_response_size(count)) return std::nullopt;
  if (chunk_size == 0 || bits(count) + bits(chunk_size) > payload_bits) return std::nullopt;
  std::vector<Descriptor> chunks;
  chunks.reserve(queue_depth);
  for (std::size_t i = 0; i < count; ++i) {
    const Descriptor group = load_descriptor(bytes, info_response_size(i));
    if (group.length == 0 || group.length % chunk_size != 0) return std::nullopt;
    if (group.length / chunk_size > queue_depth - chunks.size()) return std::nullopt;
    for (std::uint32_t offset = 0; offset < group.length; offset += chunk_size) {
      chunks.push_back({.address = group.address + offset, .rkey = group.rkey, .length = chunk_size});
    }
  }
  if (chunks.size() != queue_depth) return std::nullopt;
  return chunks;
}

}  // namespace rtrs::wire
