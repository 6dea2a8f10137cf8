#include "rtrs/rnbd/wire.hpp"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <limits>

#include "rtrs/wire/bytes.hpp"

namespace rtrs::rnbd::wire {
namespace {

using rtrs::wire::Bytes;
using rtrs::wire::load;
using rtrs::wire::store;

enum class Type : std::uint16_t { session_info, session_info_reply, open, open_reply, io, close };

constexpr std::size_t type_size = 4;
// A 32-bit kernel pads the message less.
constexpr std::size_t shortest_io_size = 26;
constexpr std::size_t path_offset = 6;
constexpr std::uint32_t operation_mask = 0xff;
constexpr std::uint32_t sync_flag = 0x100;
constexpr std::uint32_t fua_flag = 0x200;
constexpr std::uint8_t fua_policy = 0x1;
constexpr std::uint8_t write_back_policy = 0x2;

template <std::size_t size>
std::array<std::byte, size> blank(Type type) {
  std::array<std::byte, size> bytes{};
  store(bytes, 0, type);
  return bytes;
}

std::optional<SessionInfo> decode_session_info(Bytes bytes) {
  if (bytes.size() < session_info_size) return std::nullopt;
  return SessionInfo{load<std::uint8_t>(bytes, 4)};
}

std::optional<Open> decode_open(Bytes bytes) {
  if (bytes.size() < open_size) return std::nullopt;
  const auto access = load<Access>(bytes, 4);
  if (access > Access::migration) return std::nullopt;
  std::array<char, max_path_length + 1> path{};
  std::memcpy(path.data(), bytes.data() + path_offset, path.size());
  const auto end = std::ranges::find(path, '\0');
  if (end == path.end()) return std::nullopt;
  return Open{access, std::string(path.begin(), end)};
}

std::optional<Io> decode_io(Bytes bytes) {
  if (bytes.size() < shortest_io_size) return std::nullopt;
  const auto flags = load<std::uint32_t>(bytes, 16);
  const auto operation = static_cast<Operation>(flags & operation_mask);
  if (operation > Operation::write_zeroes) return std::nullopt;
  return Io{.device = load<std::uint32_t>(bytes, 4),
            .sector = load<std::uint64_t>(bytes, 8),
            .operation = operation,
            .sync = (flags & sync_flag) != 0,
            .fua = (flags & fua_flag) != 0,
            .length = load<std::uint32_t>(bytes, 20),
            .priority = load<std::uint16_t>(bytes, 24)};
}

std::optional<Close> decode_close(Bytes bytes) {
  if (bytes.size() < close_size) return std::nullopt;
  return Close{load<std::uint32_t>(bytes, 4)};
}

}  // namespace

std::optional<Request> decode_request(Bytes header) {
  if (header.size() < type_size) return std::nullopt;
  switch (load<Type>(header, 0)) {
    case Type::session_info:
      return decode_session_info(header);
    case Type::open:
      return decode_open(header);
    case Type::io:
      return decode_io(header);
    case Type::close:
      return decode_close(header);
    default:
      return std::nullopt;
  }
}

std::optional<SessionInfo> decode_session_info_reply(Bytes data) {
  if (data.size() < type_size || load<Type>(data, 0) != Type::session_info_reply) return std::nullopt;
  return decode_session_info(data);
}

std::optional<OpenReply> decode_open_reply(Bytes data) {
  if (data.size() < open_reply_size || load<Type>(data, 0) != Type::open_reply) return std::nullopt;
  const auto policy = load<std::uint8_t>(data, 45);
  const OpenReply reply{.device = load<std::uint32_t>(data, 4),
                        .sectors = load<std::uint64_t>(data, 8),
                        .max_io_sectors = load<std::uint32_t>(data, 16),
                        .max_write_zeroes_sectors = load<std::uint32_t>(data, 20),
                        .max_discard_sectors = load<std::uint32_t>(data, 24),
                        .discard_granularity = load<std::uint32_t>(data, 28),
                        .discard_alignment = load<std::uint32_t>(data, 32),
                        .physical_block_size = load<std::uint16_t>(data, 36),
                        .logical_block_size = load<std::uint16_t>(data, 38),
                        .max_segments = load<std::uint16_t>(data, 40),
                        .secure_erase = load<std::uint16_t>(data, 42) != 0,
                        .fua = (policy & fua_policy) != 0,
                        .write_back = (policy & write_back_policy) != 0};
  if (reply.logical_block_size < sector_size || !std::has_single_bit(reply.logical_block_size)) {
    return std::nullopt;
  }
  if (reply.sectors > std::uint64_t{std::numeric_limits<std::int64_t>::max()} / sector_size) {
    return std::nullopt;
  }
  return reply;
}

std::array<std::byte, session_info_size> encode(const SessionInfo& info) {
  auto bytes = blank<session_info_size>(Type::session_info);
  store(bytes, 4, info.version);
  return bytes;
}

std::array<std::byte, open_size> encode(const Open& open) {
  assert(open.path.size() <= max_path_length);
  auto bytes = blank<open_size>(Type::open);
  store(bytes, 4, open.access);
  std::memcpy(bytes.data() + path_offset, open.path.data(), open.path.size());
  return bytes;
}

std::array<std::byte, io_size> encode(const Io& io) {
  auto bytes = blank<io_size>(Type::io);
  store(bytes, 4, io.device);
  store(bytes, 8, io.sector);
  store(bytes, 16,
        static_cast<std::uint32_t>(io.operation) | (io.sync ? sync_flag : 0) | (io.fua ? fua_flag : 0));
  store(bytes, 20, io.length);
  store(bytes, 24, io.priority);
  return bytes;
}

std::array<std::byte, close_size> encode(const Close& close) {
  auto bytes = blank<close_size>(Type::close);
  store(bytes, 4, close.device);
  return bytes;
}

std::array<std::byte, session_info_size> encode_reply(const SessionInfo& info) {
  auto bytes = blank<session_info_size>(Type::session_info_reply);
  store(bytes, 4, info.version);
  return bytes;
}

std::array<std::byte, open_reply_size> encode_reply(const OpenReply& reply) {
  auto bytes = blank<open_reply_size>(Type::open_reply);
  store(bytes, 4, reply.device);
  store(bytes, 8, reply.sectors);
  store(bytes, 16, reply.max_io_sectors);
  store(bytes, 20, reply.max_write_zeroes_sectors);
  store(bytes, 24, reply.max_discard_sectors);
  store(bytes, 28, reply.discard_granularity);
  store(bytes, 32, reply.discard_alignment);
  store(bytes, 36, reply.physical_block_size);
  store(bytes, 38, reply.logical_block_size);
  store(bytes, 40, reply.max_segments);
  store(bytes, 42, static_cast<std::uint16_t>(reply.secure_erase));
  store(bytes, 45,
        static_cast<std::uint8_t>((reply.fua ? fua_policy : 0) | (reply.write_back ? write_back_policy : 0)));
  return bytes;
}

}  // namespace rtrs::rnbd::wire
