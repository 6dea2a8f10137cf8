// A random walk over the schedule. A uniform walk almost never lets one task get far ahead of another, so
// each run draws how often it switches: at every point, or as seldom as one in 64.

#include "sim/core/random.hpp"
#include "sim/sched/strategy.hpp"

namespace verbstorm::sched {
namespace {

class RandomWalk final : public Strategy {
 public:
  explicit RandomWalk(std::uint64_t seed) : random_(seed), switch_odds_(1U << 2 * random_.below(4)) {}

  std::size_t pick(const Position& point, std::span<const Candidate> candidates) override {
    if (candidates.front().task == point.task && !random_.one_in(switch_odds_)) return 0;
    return random_.below(static_cast<std::uint32_t>(candidates.size()));
  }

 private:
  Random random_;
  std::uint32_t switch_odds_;
};

}  // namespace

std::unique_ptr<Strategy> random_walk(std::uint64_t seed) {
  return std::make_unique<RandomWalk>(seed);
}

}  // namespace verbstorm::sched
