// Takes a task off the CPU, as a loaded machine would. A short pause lets a round trip or a teardown
// overtake it. A long one ends exactly when one of the pending timeouts does, so that the two race.

#include <algorithm>

#include "sim/core/random.hpp"
#include "sim/sched/novelty.hpp"
#include "sim/sched/strategy.hpp"

namespace verbstorm::sched {
namespace {

class Pauses final : public Strategy {
 public:
  Pauses(std::unique_ptr<Strategy> inner, std::uint64_t seed, const PauseLimits& limits)
      : inner_(std::move(inner)),
        random_(mix(seed, 'z')),
        odds_(limits.odds << random_.below(5)),
        long_quarters_(limits.until_timeouts ? random_.below(4) : 0),
        longest_short_(limits.longest_short),
        longest_(limits.longest),
        left_(limits.most) {}

  Duration pause(const Position& point, const Timers& timers) override {
    if (left_ == 0) return {};
    if (!random_.one_in(odds_ * novelty_.visit(point.object.key() * 1021 + point.task))) return {};
    --left_;
    return random_.below(4) < long_quarters_ ? until_a_timeout(point.now, timers) : short_pause();
  }

  std::size_t pick(const Position& point, std::span<const Candidate> candidates) override {
    return inner_->pick(point, candidates);
  }

 private:
  Duration short_pause() { return longest_short_ / (1U << random_.below(9)); }

  Duration until_a_timeout(Time now, const Timers& timers) {
    std::vector<Time> times = timers.times_after(now + longest_short_);
    std::erase_if(times, [&](Time time) { return time > now + longest_; });
    if (times.empty()) return short_pause();
    const Duration length = times[random_.below(static_cast<std::uint32_t>(times.size()))] - now;
    return random_.one_in(2) ? length : length + short_pause();
  }

  std::unique_ptr<Strategy> inner_;
  Random random_;
  std::uint32_t odds_;
  std::uint32_t long_quarters_;
  Duration longest_short_;
  Duration longest_;
  int left_;
  Novelty novelty_;
};

}  // namespace

std::unique_ptr<Strategy> with_pauses(std::unique_ptr<Strategy> inner, std::uint64_t seed,
                                      const PauseLimits& limits) {
  return std::make_unique<Pauses>(std::move(inner), seed, limits);
}

}  // namespace verbstorm::sched
