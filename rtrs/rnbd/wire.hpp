#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include <rtrs/rnbd.hpp>

// RNBD's messages. A request is an RTRS user header and a reply is RTRS read data. Decoders take any bytes
// at all, read each of them once, and return nothing for a malformed message.
namespace rtrs::rnbd::wire {

inline constexpr std::uint8_t protocol_version = 2;
inline constexpr std::uint32_t sector_size = 512;
inline constexpr std::size_t max_path_length = 254;

inline constexpr std::size_t session_info_size = 36;  // The reply's too.
inline constexpr std::size_t open_size = 264;
inline constexpr std::size_t open_reply_size = 56;
inline constexpr std::size_t io_size = 32;
inline constexpr std::size_t close_size = 8;

enum class Operation : std::uint8_t { read, write, flush, discard, secure_erase, write_zeroes };

struct SessionInfo {
  std::uint8_t version = protocol_version;
  bool operator==(const SessionInfo&) const = default;
};

struct Open {
  Access access = Access::read_only;
  std::string path;  // At most max_path_length bytes, none of them NUL.
  bool operator==(const Open&) const = default;
};

struct Io {
  std::uint32_t device = 0;
  std::uint64_t sector = 0;
  Operation operation = Operation::read;
  bool sync = false;  // A hint that someone is waiting. It promises nothing about durability.
  bool fua = false;
  std::uint32_t length = 0;
  std::uint16_t priority = 0;
  bool operator==(const Io&) const = default;
};

struct Close {
  std::uint32_t device = 0;
  bool operator==(const Close&) const = default;
};

struct OpenReply {
  std::uint32_t device = 0;
  std::uint64_t sectors = 0;
  std::uint32_t max_io_sectors = 0;
  std::uint32_t max_write_zeroes_sectors = 0;
  std::uint32_t max_discard_sectors = 0;
  std::uint32_t discard_granularity = 0;
  std::uint32_t discard_alignment = 0;
  std::uint16_t physical_block_size = sector_size;
  std::uint16_t logical_block_size = sector_size;
  std::uint16_t max_segments = 0;
  bool secure_erase = false;
  bool fua = false;
  bool write_back = false;
  bool operator==(const OpenReply&) const = default;
};

using Request = std::variant<SessionInfo, Open, Io, Close>;

std::optional<Request> decode_request(std::span<const std::byte> header);
std::optional<SessionInfo> decode_session_info_reply(std::span<const std::byte> data);
// Also refuses a block size that is no power of two from 512 up, and a capacity past 2^63 bytes.
std::optional<OpenReply> decode_open_reply(std::span<const std::byte> data);

std::array<std::byte, session_info_size> encode(const SessionInfo& info);
std::array<std::byte, open_size> encode(const Open& open);
std::array<std::byte, io_size> encode(const Io& io);
std::array<std::byte, close_size> encode(const Close& close);
std::array<std::byte, session_info_size> encode_reply(const SessionInfo& info);
std::array<std::byte, open_reply_size> encode_reply(const OpenReply& reply);

}  // namespace rtrs::rnbd::wire
