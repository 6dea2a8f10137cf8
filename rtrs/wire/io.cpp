#include "rtrs/wire/io.hpp"

namespace rtrs::wire {
namespace {

constexpr std::uint32_t payload_mask = (1U << payload_bits) - 1;
constexpr unsigned response_chunk_bits = 19;
constexpr std::uint16_t need_invalidate_flag = 0x1;
constexpr std::size_t write_header_size = 4;
constexpr std::size_t read_header_size = 8;

// Returns the length of the whole read header, or 0 if it is malformed.
std::size_t decode_read_fields(Bytes bytes, std::size_t chunk_size, RequestHeader& header) {
  if (bytes.size() < read_header_size) return 0;
  const auto descriptors = load<std::uint16_t>(bytes, 6);
  if (descriptors == 0) return read_header_size;
  if (descriptors > 1 || bytes.size() < read_header_size + descriptor_size) return 0;
  header.need_invalidate = (load<std::uint16_t>(bytes, 4) & need_invalidate_flag) != 0;
  header.buffer = load_descriptor(bytes, read_header_size);
  if (header.buffer->length == 0 || header.buffer->length > chunk_size) return 0;
  return read_header_size + descriptor_size;
}

}  // namespace

std::uint32_t encode(RequestImmediate request, std::size_t queue_depth) {
  return immediate(ImmediateType::request,
                   request.chunk << (payload_bits - bits(queue_depth)) | request.offset);
}

RequestImmediate decode_request_immediate(std::uint32_t value, std::size_t queue_depth) {
  const unsigned offset_bits = payload_bits - bits(queue_depth);
  return {.chunk = (value & payload_mask) >> offset_bits, .offset = value & ((1U << offset_bits) - 1)};
}

std::uint32_t encode(ResponseImmediate response) {
  const auto error = static_cast<std::uint32_t>(response.error & max_errno);
  return immediate(response.invalidated ? ImmediateType::response_invalidated : ImmediateType::response,
                   error << response_chunk_bits | response.chunk);
}

ResponseImmediate decode_response_immediate(std::uint32_t value) {
  return {.chunk = value & ((1U << response_chunk_bits) - 1),
          .error = static_cast<int>((value & payload_mask) >> response_chunk_bits),
          .invalidated = immediate_type(value) == ImmediateType::response_invalidated};
}

void store_descriptor(MutableBytes out, std::size_t offset, const Descriptor& descriptor) {
  store(out, offset, descriptor.address);
  store(out, offset + 8, descriptor.rkey);
  store(out, offset + 12, descriptor.length);
}

Descriptor load_descriptor(Bytes bytes, std::size_t offset) {
  return {.address = load<std::uint64_t>(bytes, offset),
          .rkey = load<std::uint32_t>(bytes, offset + 8),
          .length = load<std::uint32_t>(bytes, offset + 12)};
}

std::size_t encode(MutableBytes out, const RequestHeader& header) {
  store(out, 0, static_cast<std::uint16_t>(header.type));
  store(out, 2, header.user_length);
  std::size_t length = write_header_size;
  if (header.type == MessageType::read) {
    store<std::uint16_t>(out, 4, header.need_invalidate ? need_invalidate_flag : 0);
    store<std::uint16_t>(out, 6, header.buffer ? 1 : 0);
    if (header.buffer) store_descriptor(out, read_header_size, *header.buffer);
    length = read_header_size + (header.buffer ? descriptor_size : 0);
  }
  if (!header.sequence) return length;
  store(out, length, *header.sequence);
  return length + sizeof(std::uint64_t);
}

std::optional<RequestHeader> decode_request_header(Bytes chunk, std::size_t offset, bool sequenced) {
  if (offset > chunk.size() || chunk.size() - offset < write_header_size) return std::nullopt;
  const Bytes bytes = chunk.subspan(offset);
  RequestHeader header{.type = static_cast<MessageType>(load<std::uint16_t>(bytes, 0)),
                       .user_length = load<std::uint16_t>(bytes, 2)};
  if (header.user_length > offset) return std::nullopt;
  std::size_t length = 0;
  if (header.type == MessageType::write) length = write_header_size;
  if (header.type == MessageType::read) length = decode_read_fields(bytes, chunk.size(), header);
  if (length == 0) return std::nullopt;
  if (sequenced) {
    if (bytes.size() < length + sizeof(std::uint64_t)) return std::nullopt;
    header.sequence = load<std::uint64_t>(bytes, length);
  }
  return header;
}

std::array<std::byte, rkey_response_size> encode(RkeyResponse response) {
  std::array<std::byte, rkey_response_size> out{};
  store(out, 0, static_cast<std::uint16_t>(MessageType::rkey_response));
  store(out, 2, response.chunk);
  store(out, 4, response.rkey);
  return out;
}

std::optional<RkeyResponse> decode_rkey_response(Bytes bytes) {
  if (bytes.size() < rkey_response_size) return std::nullopt;
  if (static_cast<MessageType>(load<std::uint16_t>(bytes, 0)) != MessageType::rkey_response)
    return std::nullopt;
  return RkeyResponse{.chunk = load<std::uint16_t>(bytes, 2), .rkey = load<std::uint32_t>(bytes, 4)};
}

}  // namespace rtrs::wire
