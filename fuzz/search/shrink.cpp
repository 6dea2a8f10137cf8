#include "fuzz/search/shrink.hpp"

#include "fuzz/search/cause.hpp"
#include "sim/core/random.hpp"

namespace verbstorm::fuzz {
namespace {

using namespace std::chrono_literals;
using run::Case;

class Shrinker {
 public:
  Shrinker(Pool& pool, Failing failing, const std::set<std::string>& identities, std::uint64_t runs)
      : pool_(pool), best_(std::move(failing)), identities_(identities), runs_left_(runs) {}

  Failing run() {
    if (!pool_.target().repeats_exactly()) {
      cut_input(1, Cuts::steps);
      return std::move(best_);
    }
    const std::uint64_t reserve = runs_left_ / 4;
    runs_left_ -= reserve;
    // Most findings hardly depend on the schedule, so cheap passes come first. A race gets more schedules
    // for each candidate, once there are few candidates left and each is quick.
    for (const std::uint64_t schedules : {1U, 4U, 16U}) cut_input(schedules, Cuts::steps);
    cut_input(2, Cuts::all);
    if (const std::uint64_t rarity = schedules_per_hit(); rarity > 4) cut_input(2 * rarity, Cuts::steps);
    runs_left_ += reserve;
    cut_choices();
    return std::move(best_);
  }

 private:
  enum class Cuts : std::uint8_t { steps, all };

  [[nodiscard]] bool fails_alike(const RunResult& result) const {
    return result.verdict == Verdict::fail && identities_.contains(identity_of(result));
  }

  // Twice, so that a lucky run does not cost the fault that makes the failure dependable.
  bool fails_again(const Case& one) {
    if (pool_.target().repeats_exactly()) return true;
    const std::optional<run::Outcome> again = pool_.run(one);
    return again && fails_alike(again->result);
  }

  // Makes the first of `cases` that fails in the same way the best, and returns its index.
  std::optional<std::uint64_t> adopt_first(Cases cases) {
    cases.count = std::min(cases.count, runs_left_);
    for (const auto runner = pool_.search(cases, 1); !runner->finished() && !pool_.interrupted();) {
      std::optional<Ended> ended = runner->next(100ms);
      if (!ended || !fails_alike(ended->outcome.result) || !fails_again(cases.make(ended->index))) continue;
      best_ = {cases.make(ended->index), std::move(ended->outcome.result)};
      runs_left_ -= ended->index + 1;
      return ended->index;
    }
    runs_left_ -= cases.count;
    return std::nullopt;
  }

  // Schedule 0 is the one that is known to work.
  [[nodiscard]] Case with_schedule(run::InputPtr input, std::uint64_t schedule) const {
    const std::uint64_t seed = best_.what.seed;
    return {std::move(input), schedule == 0 ? seed : mix(seed + runs_left_, schedule) >> 32,
            best_.what.schedule};
  }

  void cut_input(std::uint64_t schedules, Cuts cuts) {
    // Each round starts where the last one succeeded, since what came before has just failed.
    for (std::size_t start = 0; runs_left_ > 0;) {
      std::vector<run::InputPtr> candidates = best_.what.input->simpler();
      const std::size_t size = best_.what.input->size();
      if (cuts == Cuts::steps)
        std::erase_if(candidates, [&](const auto& each) { return each->size() >= size; });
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
        adopt_first({most, [&](std::uint64_t index) { return with_schedule(best_.what.input, index + 1); }});
    return hit.value_or(most) + 1;
  }

  [[nodiscard]] Case with_choices(std::vector<sched::Choice> choices) const {
    Case one = best_.what;
    one.schedule.choices = std::move(choices);
    return one;
  }

  [[nodiscard]] std::vector<sched::Choice> choices_made() const {
    run::Schedule schedule = best_.what.schedule;
    schedule.recorded = true;
    std::vector<sched::Choice> choices = best_.what.input->run(best_.what.seed, schedule).choices;
    std::erase_if(choices,
                  [](const sched::Choice& choice) { return choice.kind == sched::Choice::Kind::check; });
    return choices;
  }

  // The cuts of run::offer_cuts(), made one at a time, since there may be thousands of choices.
  void cut_choices() {
    if (adopt_first({1, [&](std::uint64_t /*index*/) { return with_choices({}); }})) return;
    if (runs_left_ == 0 || pool_.interrupted()) return;
    prefer_a_calm_schedule();
    std::vector<sched::Choice> choices = choices_made();
    for (std::size_t length = std::bit_floor(choices.size()); length > 0; length /= 2) {
      for (std::size_t start = 0; start < choices.size();) {
        const std::size_t count = (choices.size() - start + length - 1) / length;
        const auto hit =
            adopt_first({count, [&](std::uint64_t index) {
                           return with_choices(run::without(choices, start + index * length, length));
                         }});
        if (!hit) break;
        choices = *best_.what.schedule.choices;
        start += *hit * length;
      }
    }
  }

  // A random walk makes thousands of choices where a pause or two may do.
  void prefer_a_calm_schedule() {
    adopt_first({runs_left_ / 4, [&](std::uint64_t index) {
                   Case one = with_schedule(best_.what.input, index + 1);
                   one.schedule = {.strategy = index % 4 == 3 ? "pct" : "plain", .pauses = true};
                   return one;
                 }});
  }

  Pool& pool_;
  Failing best_;
  const std::set<std::string>& identities_;
  std::uint64_t runs_left_;
};

}  // namespace

Failing shrink(Pool& pool, Failing failing, const std::set<std::string>& identities, std::uint64_t runs) {
  return Shrinker(pool, std::move(failing), identities, runs).run();
}

}  // namespace verbstorm::fuzz
