// Probabilistic concurrency testing (Burckhardt, Kothari, Musuvathi and Nagarakatte, ASPLOS 2010): tasks
// get random priorities, the highest runs, and at a few change points the running task drops to the bottom.
//
// The paper places d - 1 change points among k steps, with k known. Each generated scenario runs once, so k
// is not known here: a run draws a rate of change points instead.

#include <vector>

#include "sim/core/random.hpp"
#include "sim/sched/strategy.hpp"

namespace verbstorm::sched {
namespace {

class Pct final : public Strategy {
 public:
  explicit Pct(std::uint64_t seed) : random_(seed), mean_gap_(32U << random_.below(6)) { draw_gap(); }

  std::size_t pick(const Position& point, std::span<const Candidate> candidates) override {
    if (--gap_ == 0) {
      priority(point.task) = --bottom_;
      draw_gap();
    }
    std::size_t best = 0;
    std::int64_t highest = priority(candidates[0].task);
    for (std::size_t i = 1; i < candidates.size(); ++i) {
      if (const std::int64_t own = priority(candidates[i].task); own > highest) {
        highest = own;
        best = i;
      }
    }
    return best;
  }

 private:
  std::int64_t& priority(TaskId task) {
    if (priorities_.size() <= task) draw_priorities(task);
    return priorities_[task];
  }
  [[gnu::noinline]] void draw_priorities(TaskId last) {
    while (priorities_.size() <= last) priorities_.push_back(random_.below(1U << 31));
  }
  void draw_gap() { gap_ = 1 + random_.below(2 * mean_gap_); }

  Random random_;
  std::uint32_t mean_gap_;
  std::uint32_t gap_ = 0;
  std::int64_t bottom_ = 0;
  std::vector<std::int64_t> priorities_;
};

}  // namespace

std::unique_ptr<Strategy> pct(std::uint64_t seed) {
  return std::make_unique<Pct>(seed);
}

}  // namespace verbstorm::sched
