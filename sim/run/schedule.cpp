#include "sim/run/schedule.hpp"

namespace verbstorm::run {

std::unique_ptr<sched::Strategy> strategy_for(const Schedule& schedule, std::uint64_t seed,
                                              const sched::Diverged& diverged,
                                              std::function<void(const sched::Choice&)> record) {
  std::unique_ptr<sched::Strategy> strategy;
  if (schedule.choices) {
    const auto refuse = [diverged](const std::string& why) { diverged("the replay diverged " + why); };
    strategy = sched::replaying(*schedule.choices, schedule.exact ? refuse : sched::Diverged());
  } else {
    strategy = sched::make_strategy(schedule.strategy, seed);
    if (schedule.pauses) strategy = sched::with_pauses(std::move(strategy), seed, schedule.pause_limits);
  }
  return schedule.recorded ? sched::recording(std::move(strategy), std::move(record)) : std::move(strategy);
}

}  // namespace verbstorm::run
