#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include <tl/expected.hpp>

namespace rtrs {

struct Error {
  int code = 0;           // A positive errno.
  const char* what = "";  // The call or rule that failed; a string literal.

  [[nodiscard]] std::string message() const;  // "rdma_resolve_addr: Network is unreachable"
};

template <typename T = void>
using Result = tl::expected<T, Error>;

using Duration = std::chrono::nanoseconds;

// As the client sees it: a write carries data to the server.
enum class Direction : std::uint8_t { write, read };

// A server's paths are only ever connecting, connected, closing or closed.
enum class PathState : std::uint8_t {
  connecting,
  connecting_err,
  connected,
  reconnecting,
  closing,
  closed,
  dead,
};
std::string_view name(PathState state);  // "CONNECTING_ERR"

// Each client and each server numbers its paths from 0 as they appear, and never reuses a number.
using PathId = std::uint64_t;

// Bytes count data and user headers.
struct Traffic {
  std::uint64_t reads = 0;
  std::uint64_t read_bytes = 0;
  std::uint64_t writes = 0;
  std::uint64_t write_bytes = 0;
};

}  // namespace rtrs
