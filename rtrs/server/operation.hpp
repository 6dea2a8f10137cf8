#pragma once

#include <vector>

#include <rtrs/common.hpp>

#include "rtrs/runtime/sync.hpp"
#include "rtrs/wire/io.hpp"

namespace rtrs::server {

class Connection;
class Path;

// The request in one chunk of one path.
struct Operation {
  Path* path = nullptr;
  std::uint32_t chunk = 0;
  rt::Atomic<bool> busy;  // From its arrival until just before its response is sent.

  Connection* connection = nullptr;
  wire::RequestHeader header;  // A copy, checked once: the client may be able to change the chunk.
  std::optional<std::uint16_t> epoch;
  bool disputed = false;  // It has met another in its chunk, and its path has been doubted for that.
  std::span<std::byte> data;
  wire::Bytes user_header;
  Operation* next = nullptr;  // The one that waits for it.

  [[nodiscard]] Direction direction() const {
    return header.type == wire::MessageType::read ? Direction::read : Direction::write;
  }
};

// Runs the requests for one chunk id one after the other, over all of a session's paths.
//
// A client that gives a path up sends its requests again under the same ids. Were the second copy answered
// while the first still ran, the client's next write could be undone by the first.
class ChunkOrder {
 public:
  explicit ChunkOrder(std::size_t chunks) : slots_(chunks) {}

  enum class Turn : std::uint8_t { now, later, never, unclear };
  // `never` is for a first copy that its sequence number shows to have arrived after the second. Without
  // such numbers the order is `unclear` until the operation has been disputed. Neither has entered.
  Turn enter(Operation& operation);
  // Returns the operation whose turn it now is, if any.
  Operation* leave(Operation& operation);

 private:
  struct Slot {
    rt::Mutex mutex;
    std::uint64_t sequence = 0;
    Operation* last = nullptr;
  };
  std::vector<Slot> slots_;
};

}  // namespace rtrs::server
