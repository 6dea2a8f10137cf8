#pragma once

#include <vector>

#include <rtrs/client.hpp>

#include "rtrs/runtime/sync.hpp"

namespace rtrs::client {

class Connection;

// A Memory, as the paths know it. Id 0 is none.
struct Registration {
  std::uint32_t id = 0;
  std::span<std::byte> bytes;
};

struct Piece {
  std::span<std::byte> bytes;  // Written to only for a read.
  Registration memory;
};

// One permit and the request that it carries. The lock guards every field.
//
// Whoever looks at the list of paths, or uses a path that it saw connected, holds a request's lock all the
// while. So taking each of these locks in turn waits those threads out, and they share no lock.
struct Request {
  rt::Mutex mutex;
  std::uint32_t id = 0;
  std::span<std::byte> staging;  // Laid out like the server's chunk.

  bool held = false;  // By a Permit.
  Lane lane;

  bool busy = false;
  Connection* connection = nullptr;  // Null between paths.
  std::uint64_t sequence = 0;
  Direction direction = Direction::write;
  std::size_t data_size = 0;
  std::size_t header_size = 0;
  std::vector<Piece> pieces;
  bool zero_copy = false;
  Completion done;
};

}  // namespace rtrs::client
