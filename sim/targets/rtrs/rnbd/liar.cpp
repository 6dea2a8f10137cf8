#include "sim/targets/rtrs/rnbd/liar.hpp"

#include <algorithm>

#include "rtrs/rnbd/wire.hpp"

namespace verbstorm::scenario::rnbd {

void answer_with_lie(ServerSettings::Lie lie, rtrs::Request request) {
  namespace wire = rtrs::rnbd::wire;
  using enum ServerSettings::Lie;
  const auto answer = [&](auto reply, bool wrong_type) {
    if (wrong_type) reply[0] = std::byte{9};
    std::ranges::copy(std::span(reply).first(std::min(reply.size(), request.data().size())),
                      request.data().begin());
    request.reply();
  };
  const std::optional<wire::Request> message = wire::decode_request(request.header());
  if (message && std::holds_alternative<wire::SessionInfo>(*message))
    return answer(wire::encode_reply(wire::SessionInfo{}), lie == info_type);
  if (!message || !std::holds_alternative<wire::Open>(*message)) return request.reply(ENOTCONN);
  const std::uint16_t block_size = lie == small_blocks  ? 256
                                   : lie == odd_blocks  ? 1536
                                   : lie == huge_blocks ? 32768
                                                        : 512;
  answer(wire::encode_reply(wire::OpenReply{.sectors = lie == huge_device ? std::uint64_t{1} << 54 : 64,
                                            .logical_block_size = block_size}),
         lie == open_type);
}

}  // namespace verbstorm::scenario::rnbd
