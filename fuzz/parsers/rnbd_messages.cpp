// Whatever a peer sends is refused, or survives being encoded again.

#include "fuzz/parsers/target.hpp"
#include "rtrs/rnbd/wire.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rtrs::rnbd::wire;
  using verbstorm::fuzz::require;
  const auto bytes = std::as_bytes(std::span(data, size));
  if (const auto request = decode_request(bytes)) {
    std::visit([&](const auto& message) { require(decode_request(encode(message)) == request); }, *request);
  }
  if (const auto info = decode_session_info_reply(bytes))
    require(decode_session_info_reply(encode_reply(*info)) == info);
  if (const auto reply = decode_open_reply(bytes)) require(decode_open_reply(encode_reply(*reply)) == reply);
  return 0;
}
