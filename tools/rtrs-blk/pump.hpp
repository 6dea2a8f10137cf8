#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <rtrs/rnbd.hpp>
#include <span>

namespace verbstorm::blk {

struct Piece {
  enum class Kind : std::uint8_t { read, write, flush };
  Kind kind = Kind::read;
  std::uint64_t offset = 0;
  std::span<std::byte> bytes;
  const rtrs::Memory* memory = nullptr;
};

// Gives the next request of one lane, whose last has completed. Lanes ask from several threads at once.
using PieceSource = std::function<std::optional<Piece>(std::size_t lane)>;

// Keeps a request in flight on each of `lanes` until the source is dry or one fails, and returns once none is
// in flight. `tick` is called a few times a second meanwhile, on the caller's thread.
rtrs::Result<> pump(rtrs::rnbd::Client& client, std::size_t lanes, const PieceSource& source,
                    const std::function<void()>& tick);

}  // namespace verbstorm::blk
