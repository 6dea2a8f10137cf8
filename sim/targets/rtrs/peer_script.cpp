#include "sim/targets/rtrs/peer_script.hpp"

namespace verbstorm::scenario {

bool PeerField::can_be_rewritten() const {
  using enum Field;
  return (message == Message::write || message == Message::read) &&
         (field == type || field == header_length || field == flags || field == descriptors ||
          field == descriptor_length);
}

std::span<const PeerField> peer_fields() {
  using enum Message;
  constexpr std::uint32_t u16 = UINT16_MAX;
  constexpr std::uint32_t u32 = UINT32_MAX;
  static constexpr PeerField fields[] = {
      {connect, Field::size, 56},
      {connect, Field::magic, u16},
      {connect, Field::version, u16},
      {connect, Field::cid, u16},
      {connect, Field::connections, u16},
      {connect, Field::first, 1},
      {connect, Field::extensions, 7},
      {connect, Field::path, 255},
      {info_request, Field::size, 272},
      {info_request, Field::type, u16},
      {info_request, Field::name_length, 255},
      {info_request, Field::character, 255},
      {write, Field::immediate_type, 15},
      {write, Field::chunk, u16},
      {write, Field::offset, (1U << 28) - 1},
      {write, Field::type, u16},
      {write, Field::header_length, u16},
      {write, Field::key, u32},
      {write, Field::position, 1U << 24},
      {write, Field::sequence, u32},
      {write, Field::stale_key, 1},
      {read, Field::immediate_type, 15},
      {read, Field::chunk, u16},
      {read, Field::offset, (1U << 28) - 1},
      {read, Field::type, u16},
      {read, Field::header_length, u16},
      {read, Field::flags, u16},
      {read, Field::descriptors, u16},
      {read, Field::descriptor_length, u32},
      {read, Field::key, u32},
      {read, Field::position, 1U << 24},
      {read, Field::sequence, u32},
      {read, Field::stale_key, 1},
      {heartbeat, Field::immediate_type, 15},
      {accept, Field::size, 56},
      {accept, Field::magic, u16},
      {accept, Field::version, u16},
      {accept, Field::error, u16},
      {accept, Field::queue_depth, u16},
      {accept, Field::max_io_size, u32},
      {accept, Field::max_header_size, u32},
      {accept, Field::flags, u32},
      {accept, Field::extensions, 7},
      {info_response, Field::size, 4096},
      {info_response, Field::type, u16},
      {info_response, Field::descriptors, u16},
      {info_response, Field::descriptor_length, u32},
      {info_response, Field::key, u32},
      {response, Field::immediate_type, 15},
      {response, Field::chunk, (1U << 19) - 1},
      {response, Field::error, 511},
      {response, Field::size, 8},
      {response, Field::type, u16},
      {response, Field::key_chunk, u16},
      {heartbeat_ack, Field::immediate_type, 15},
  };
  return fields;
}

std::string_view name(Message message) {
  static constexpr std::string_view names[] = {"connect",       "info_request", "write",
                                               "read",          "heartbeat",    "accept",
                                               "info_response", "response",     "heartbeat_ack"};
  return names[static_cast<std::size_t>(message)];
}

std::string_view name(Field field) {
  static constexpr std::string_view names[] = {"none",
                                               "size",
                                               "magic",
                                               "version",
                                               "cid",
                                               "connections",
                                               "first",
                                               "error",
                                               "queue_depth",
                                               "max_io_size",
                                               "max_header_size",
                                               "flags",
                                               "type",
                                               "name_length",
                                               "descriptors",
                                               "descriptor_length",
                                               "immediate_type",
                                               "chunk",
                                               "offset",
                                               "header_length",
                                               "key",
                                               "extensions",
                                               "path",
                                               "character",
                                               "position",
                                               "sequence",
                                               "stale_key",
                                               "key_chunk"};
  return names[static_cast<std::size_t>(field)];
}

}  // namespace verbstorm::scenario
