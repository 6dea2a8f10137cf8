// Partial-order sampling (Yuan, Yang and Gu, CAV 2018): each pending operation has a random priority and
// the highest runs. Its successor, and every pending operation that races with it, then draw again.
//
// Two operations race here if they touch the same object; reads are not told from writes.

#include <vector>

#include "sim/core/random.hpp"
#include "sim/sched/strategy.hpp"

namespace verbstorm::sched {
namespace {

class PartialOrderSampling final : public Strategy {
 public:
  explicit PartialOrderSampling(std::uint64_t seed) : random_(seed) {}

  std::size_t pick(const Position& /*point*/, std::span<const Candidate> candidates) override {
    std::size_t best = 0;
    std::uint64_t highest = 0;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if (const std::uint64_t own = priority(candidates[i].task); own > highest) {
        highest = own;
        best = i;
      }
    }
    const Candidate& chosen = candidates[best];
    for (const Candidate& other : candidates) {
      if (other.task == chosen.task || (chosen.object && other.object == chosen.object)) {
        priorities_[other.task] = undrawn;
      }
    }
    return best;
  }

 private:
  static constexpr std::uint64_t undrawn = 0;

  std::uint64_t priority(TaskId task) {
    if (priorities_.size() <= task) priorities_.resize(task + 1, undrawn);
    if (priorities_[task] == undrawn) priorities_[task] = random_.next() | 1;
    return priorities_[task];
  }

  Random random_;
  std::vector<std::uint64_t> priorities_;
};

}  // namespace

std::unique_ptr<Strategy> partial_order_sampling(std::uint64_t seed) {
  return std::make_unique<PartialOrderSampling>(seed);
}

}  // namespace verbstorm::sched
