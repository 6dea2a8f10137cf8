#include "fuzz/shrink.hpp"

#include "fuzz/simplify.hpp"
#include "sim/core/random.hpp"

namespace verbstorm::fuzz {
namespace {

using namespace std::chrono_literals;
using scenario::Scenario;

class Shrinker {
 public:
  Shrinker(Trial trial, const Symptom& symptom, const ShrinkLimits& limits)
      : best_(std::move(trial)), identity_(symptom.identity()), limits_(limits), runs_left_(limits.runs) {}

  Trial run() {
    if (best_.options.backend != "sim") {
      cut_scenario(1, Cuts::steps);
      return std::move(best_);
    }
    const std::uint64_t reserve = runs_left_ / 4;
    runs_left_ -= reserve;
    // Most findings hardly depend on the schedule, so cheap passes come first. A race gets more schedules
    // for each candidate, once there are few candidates left and each is quick.
    for (const std::uint64_t schedules : {1U, 4U, 16U}) cut_scenario(schedules, Cuts::steps);
    cut_scenario(2, Cuts::all);
    if (const std::uint64_t rarity = schedules_per_hit(); rarity > 4) cut_scenario(2 * rarity, Cuts::steps);
    runs_left_ += reserve;
    cut_choices();
    return std::move(best_);
  }

 private:
  enum class Cuts : std::uint8_t { steps, all };

  // Makes the first of `trials` that fails in the same way the best, and returns its index.
  std::optional<std::uint64_t> adopt_first(Trials trials) {
    trials.count = std::min(trials.count, runs_left_);
    const std::unique_ptr<Search> search = start_search(best_.options.backend, trials, 1);
    while (!search->finished() && !limits_.interrupted()) {
      if (const std::optional<Hit> hit = search->next(100ms); hit && hit->symptom.identity() == identity_) {
        best_ = trials.make(hit->index);
        runs_left_ -= hit->index + 1;
        return hit->index;
      }
    }
    runs_left_ -= trials.count;
    return std::nullopt;
  }

  // Schedule 0 is the one that is known to work.
  Trial with_schedule(const Scenario& scenario, std::uint64_t schedule) const {
    Trial trial{scenario, best_.options};
    if (schedule > 0) trial.options.seed = mix(best_.options.seed + runs_left_, schedule) >> 32;
    return trial;
  }

  void cut_scenario(std::uint64_t schedules, Cuts cuts) {
    // Each round starts where the last one succeeded, since what came before has just failed.
    for (std::size_t start = 0;;) {
      std::vector<Scenario> candidates = simpler(best_.scenario);
      const std::size_t size = size_of(best_.scenario);
      if (cuts == Cuts::steps)
        std::erase_if(candidates, [&](const Scenario& each) { return size_of(each) >= size; });
      const auto place = [&](std::uint64_t index) { return (start + index) % candidates.size(); };
      const auto hit =
          adopt_first({candidates.size() * schedules, [&](std::uint64_t index) {
                         return with_schedule(candidates[place(index)], index / candidates.size());
                       }});
      if (!hit) return;
      start = place(*hit);
    }
  }

  std::uint64_t schedules_per_hit() {
    constexpr std::uint64_t most = 150;
    const auto hit =
        adopt_first({most, [&](std::uint64_t index) { return with_schedule(best_.scenario, index + 1); }});
    return hit.value_or(most) + 1;
  }

  Trial with_choices(std::vector<sched::Choice> choices) const {
    Trial trial = best_;
    trial.options.schedule.choices = std::move(choices);
    return trial;
  }

  std::vector<sched::Choice> choices_made() const {
    run::Options options = best_.options;
    options.schedule.recorded = true;
    std::vector<sched::Choice> choices = run::run_isolated(best_.scenario, options).choices;
    std::erase_if(choices,
                  [](const sched::Choice& choice) { return choice.kind == sched::Choice::Kind::check; });
    return choices;
  }

  // Delta debugging (Zeller and Hildebrandt, TSE 2002), by removal only.
  void cut_choices() {
    if (adopt_first({1, [&](std::uint64_t /*index*/) { return with_choices({}); }})) return;
    if (runs_left_ == 0 || limits_.interrupted()) return;
    prefer_a_calm_schedule();
    std::vector<sched::Choice> choices = choices_made();
    for (std::size_t length = std::bit_floor(choices.size()); length > 0; length /= 2) {
      for (std::size_t start = 0; start < choices.size();) {
        const std::size_t count = (choices.size() - start + length - 1) / length;
        const auto hit = adopt_first({count, [&](std::uint64_t index) {
                                        return with_choices(without(choices, start + index * length, length));
                                      }});
        if (!hit) break;
        choices = *best_.options.schedule.choices;
        start += *hit * length;
      }
    }
  }

  // A random walk makes thousands of choices where a pause or two may do.
  void prefer_a_calm_schedule() {
    adopt_first({runs_left_ / 4, [&](std::uint64_t index) {
                   Trial trial = with_schedule(best_.scenario, index + 1);
                   trial.options.schedule = {.strategy = index % 4 == 3 ? "pct" : "plain", .pauses = true};
                   return trial;
                 }});
  }

  Trial best_;
  std::string identity_;
  const ShrinkLimits& limits_;
  std::uint64_t runs_left_;
};

}  // namespace

Trial shrink(Trial trial, const Symptom& symptom, const ShrinkLimits& limits) {
  return Shrinker(std::move(trial), symptom, limits).run();
}

}  // namespace verbstorm::fuzz
