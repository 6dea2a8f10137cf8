#include "sim/targets/rtrs/search/draw_peer.hpp"

#include <algorithm>
#include <bit>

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
    case Field::error:
      return {1, 511};
    case Field::name_length:
      return {1, 254};
    case Field::magic:
      return {0x1BBD};
    case Field::character:
      return {'.', '/'};
    case Field::immediate_type:
      return {1, 8};
    case Field::header_length:
      return {8, 72};
    case Field::descriptor_length:
      return {64, chunk, chunk * depth};
    case Field::offset:
      return {chunk};
    case Field::position:
      return {64, chunk - 32, chunk - 24, chunk - 12, chunk - 8, chunk - 4, chunk};
    default:
      return {1, std::min(depth, field.highest)};
  }
}

std::uint32_t draw_value(run::Dice& dice, const PeerField& field, const ServerSettings& server) {
  const std::uint32_t near = dice.one_in(3)
                                 ? dice.among({0U, 0U, 4096U, field.highest / 2 + 1, field.highest})
                                 : dice.among(lines_of(field, server));
  return std::min(near + dice.among({0U, 0U, 1U, UINT32_MAX}), field.highest);
}

}  // namespace

ScriptedPeer draw_edge(run::Dice& dice, Side role, const ServerSettings& server) {
  // A field with many lines needs as many more turns.
  std::vector<Mutation> edges;
  for (const PeerField& field : peer_fields()) {
    if (sender(field.message) != role || field.message > Message::info_response ||
        field.field == Field::key || field.field == Field::sequence)
      continue;
    for (const std::uint32_t line : lines_of(field, server))
      edges.push_back({Mutation::How::set, field.message, 1, field.field, std::min(line, field.highest)});
  }
  Mutation edge = dice.among(edges);
  const auto is_its = [&](const PeerField& field) {
    return field.message == edge.message && field.field == edge.field;
  };
  edge.value = std::min(edge.value + dice.among({0U, 0U, 1U, UINT32_MAX}),
                        std::ranges::find_if(peer_fields(), is_its)->highest);
  ScriptedPeer peer{.role = role, .mutations = {edge}};
  if (edge.field == Field::position && edge.message == Message::read && dice.one_in(2))
    peer.mutations.push_back({edge.how, edge.message, 1, Field::descriptors, 0});
  return peer;
}

// The first flaw ends a conversation, so several changes are of most use where they belong together.
ScriptedPeer draw_peer(run::Dice& dice, Side role, const ServerSettings& server) {
  using enum Mutation::How;
  ScriptedPeer peer{.role = role, .rounds = role == Side::client && dice.one_in(3) ? 2 : 1};
  const auto add = [&](Mutation mutation) { peer.mutations.push_back(mutation); };
  if (role == Side::client && dice.one_in(3)) {
    const std::uint32_t extensions = dice.among({2U, 6U});
    for (const int nth : {1, 2}) add({set, Message::connect, nth, Field::extensions, extensions});
  }
  // What is rewritten must have been accepted first.
  if (role == Side::client && dice.one_in(5)) {
    PeerField field = dice.among(peer_fields());
    while (!field.can_be_rewritten()) field = dice.among(peer_fields());
    add({rewrite, field.message, 1, field.field, dice.among({0U, 2U, field.highest / 2, field.highest})});
    return peer;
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
      last = {set, field.message, nth, field.field, draw_value(dice, field, server)};
    }
    add(*last);
  }
  return peer;
}

}  // namespace verbstorm::scenario
