#include "sim/targets/rtrs/search/draw_peer.hpp"

#include <algorithm>

namespace verbstorm::scenario {
namespace {

// Where the protocol draws a line through a field's values.
std::vector<std::uint32_t> lines_of(const PeerField& field, const ServerSettings& server) {
  const auto depth = static_cast<std::uint32_t>(server.queue_depth);
  const std::uint32_t chunk = server.chunk_size;
  switch (field.field) {
    case Field::size:
      return {4, 8, 24, field.highest};
    case Field::version:
      return {0x200, 0x300};
    case Field::cid:
    case Field::descriptors:
    case Field::type:
      return {1, 2, 3, depth};
    case Field::connections:
      return {1, 2, 4096};
    case Field::max_header_size:
    case Field::max_io_size:
      return {32, (1U << 28) / std::bit_ceil(depth) - header_room, header_room};
    case Field::character:
      return {'.', '/'};
    case Field::immediate_type:
      return {1, 8};
    case Field::header_length:
      return {8, 72};
    case Field::descriptor_length:
      return {64, chunk, chunk * depth};
    case Field::offset:
    case Field::position:
      return {64, chunk - 32, chunk - 24, chunk - 12, chunk - 8, chunk - 4, chunk};
    default:
      return {1, 2, depth, field.highest};
  }
}

std::uint32_t draw_value(run::Dice& dice, const PeerField& field, const ServerSettings& server) {
  const std::uint32_t near = dice.one_in(3)
                                 ? dice.among({0U, 0U, 4096U, field.highest / 2 + 1, field.highest})
                                 : dice.among(lines_of(field, server));
  return std::min(near + dice.among({0U, 0U, 1U, UINT32_MAX}), field.highest);
}

}  // namespace

// The first flaw ends a conversation, so several changes are of most use where they belong together.
ScriptedPeer draw_peer(run::Dice& dice, Side role, const ServerSettings& server) {
  using enum Mutation::How;
  ScriptedPeer peer{.role = role, .rounds = role == Side::client && dice.one_in(3) ? 2 : 1};
  const auto add = [&](Mutation mutation) { peer.mutations.push_back(mutation); };
  if (role == Side::client && dice.one_in(3)) {
    const std::uint32_t extensions = dice.among({2U, 6U});
    for (const int nth : {1, 2}) add({set, Message::connect, nth, Field::extensions, extensions});
  }
  std::optional<Mutation> last;
  for (int left = dice.small(4); left > 0; --left) {
    const bool same_message = last && dice.one_in(2);
    PeerField field = dice.among(peer_fields());
    while (sender(field.message) != role || (same_message && field.message != last->message))
      field = dice.among(peer_fields());
    const bool is_request = field.message == Message::write || field.message == Message::read;
    const bool comes_once = role == Side::client && field.message != Message::connect;
    const int nth = same_message ? last->nth
                    : is_request ? peer.rounds
                    : comes_once ? 1
                                 : dice.among({1, 1, 2});
    if (dice.one_in(4)) {
      last = {dice.among({omit, omit, repeat, late}), field.message, nth};
    } else {
      last = {field.can_be_rewritten() && dice.one_in(3) ? rewrite : set, field.message, nth, field.field,
              draw_value(dice, field, server)};
    }
    add(*last);
  }
  return peer;
}

}  // namespace verbstorm::scenario
