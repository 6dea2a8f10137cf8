// Whatever a peer sends is refused, or stays in bounds and survives being encoded again.

#include <algorithm>

#include "fuzz/parsers/target.hpp"
#include "rtrs/wire/handshake.hpp"

namespace {

using namespace rtrs::wire;
using verbstorm::fuzz::require;

void try_handshake(Bytes bytes) {
  if (const auto request = decode_connection_request(bytes)) {
    require(decode_connection_request(encode(*request)) == request);
  }
  if (const auto response = decode_accept(bytes)) require(decode_accept(encode(*response)) == response);
  require(decode_reject(bytes) > 0);
  if (const auto name = decode_info_request(bytes)) {
    require(valid_name(*name) && decode_info_request(encode_info_request(*name)) == name);
  }
}

void try_info_response(Bytes bytes, std::size_t queue_depth) {
  constexpr std::uint32_t chunk_size = 8192;
  const auto chunks = decode_info_response(bytes, queue_depth, chunk_size);
  if (!chunks) return;
  require(chunks->size() == queue_depth);
  for (const Descriptor& chunk : *chunks) require(chunk.length >= chunk_size);
}

void try_request(Bytes chunk, std::size_t offset, bool sequenced) {
  const auto header = decode_request_header(chunk, offset, sequenced);
  if (!header) return;
  require(header->user_length <= offset);
  std::vector<std::byte> again(chunk.begin(), chunk.end());
  std::array<std::byte, max_request_header_size> encoded{};
  const std::size_t length = encode(encoded, *header);
  require(offset + length <= chunk.size());
  std::copy_n(encoded.begin(), length, &again[offset]);
  require(decode_request_header(again, offset, sequenced) == header);
}

}  // namespace

// The first byte is the queue depth or the header's offset, and the rest is the message.
int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  const Bytes bytes = std::as_bytes(std::span(data + 1, size - 1));
  try_handshake(bytes);
  try_info_response(bytes, data[0] + 1U);
  for (const bool sequenced : {false, true}) try_request(bytes, data[0], sequenced);
  if (const auto response = decode_rkey_response(bytes))
    require(decode_rkey_response(encode(*response)) == response);
  return 0;
}
