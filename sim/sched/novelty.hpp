#pragma once

#include <array>
#include <cstdint>

namespace verbstorm::sched {

// Counts how often a run has been somewhere before. Nearly all of a run's scheduling points lie in a few hot
// loops, and nearly all of its bugs do not, so a disturbance is made likelier the newer the place is.
class Novelty {
 public:
  // The number of visits, this one included. Places that collide share a count, which stops at 255.
  std::uint32_t visit(std::uint64_t place) {
    std::uint8_t& count = counts_[place * 0x9e3779b97f4a7c15U >> 52];
    if (count < UINT8_MAX) ++count;
    return count;
  }

 private:
  std::array<std::uint8_t, 4096> counts_{};
};

}  // namespace verbstorm::sched
