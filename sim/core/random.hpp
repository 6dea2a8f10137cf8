#pragma once

#include <cstdint>

namespace verbstorm {

// Folds `value` into `hash`, with SplitMix64's finaliser.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  std::uint64_t bits = hash + 0x9e3779b97f4a7c15U + value * 0xd1342543de82ef95U;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

// One word of state, and the same numbers everywhere, which <random>'s distributions do not promise.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(mix(seed, 1)) {}
  std::uint64_t next() { return mix(state_ += 0x9e3779b97f4a7c15U, 0); }
  // From 0 to bound - 1.
  std::uint32_t below(std::uint32_t bound) {
    return static_cast<std::uint32_t>((next() >> 32) * bound >> 32);
  }
  bool one_in(std::uint32_t odds) { return below(odds) == 0; }

 private:
  std::uint64_t state_;
};

}  // namespace verbstorm
