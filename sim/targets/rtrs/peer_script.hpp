#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "sim/core/types.hpp"

// A scripted peer holds an ordinary RTRS conversation, but for the mutations that it is given.
namespace verbstorm::scenario {

using verbstorm::name;

enum class Message : std::uint8_t {
  // From a client, in this order. There is one `connect` for each connection.
  connect,
  info_request,
  write,
  read,
  heartbeat,
  // From a server, as answers.
  accept,
  info_response,
  response,
  heartbeat_ack,
};

enum class Field : std::uint8_t {
  none,
  size,  // Of the whole message.
  magic,
  version,
  cid,
  connections,
  first,
  error,
  queue_depth,
  max_io_size,
  max_header_size,
  flags,
  type,
  name_length,
  descriptors,
  descriptor_length,
  immediate_type,
  chunk,
  offset,
  header_length,
  key,
  extensions,
  path,       // Another number is another path of the session.
  character,  // The first of the name.
  position,   // Where the header really lies, and the offset says so.
  sequence,
  stale_key,  // 1: the chunk's key from before its last renewal.
  key_chunk,  // Whose new key a response says it brings.
};

struct Mutation {
  // `late` changes places with the message that follows. `rewrite` changes a field of a request's header in
  // the server's memory, a moment after the request has gone.
  enum class How : std::uint8_t { omit, repeat, late, set, rewrite };

  How how = How::omit;
  Message message = Message::connect;
  int nth = 1;                // Counted over messages of this kind.
  Field field = Field::none;  // For `set` and `rewrite`; one of peer_fields().
  std::uint32_t value = 0;

  [[nodiscard]] bool has_field() const { return how >= How::set; }
  bool operator==(const Mutation&) const = default;
};

struct PeerField {
  Message message;
  Field field;
  std::uint32_t highest;

  [[nodiscard]] bool can_be_rewritten() const;
};
// Every field that a mutation can set, grouped by message.
std::span<const PeerField> peer_fields();

std::string_view name(Message message);
std::string_view name(Field field);

constexpr Side sender(Message message) {
  return message < Message::accept ? Side::client : Side::server;
}

}  // namespace verbstorm::scenario
