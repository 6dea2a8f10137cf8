#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "sim/core/types.hpp"
#include "sim/sched/timers.hpp"

namespace verbstorm::sched {

// The clock competes with the tasks: picking it fires the next timer although tasks could still run. That
// is how a packet arrives, or a timeout strikes, in the middle of somebody's work.
inline constexpr TaskId clock_task = 0;

// A task that can run, and the object that it will touch first.
struct Candidate {
  TaskId task = clock_task;
  ObjectRef object;
};

// Where the running task stands. Its own count of points moves little when other tasks are reordered.
struct Position {
  TaskId task = 0;
  std::uint32_t count = 0;
  ObjectRef object;
  Time now{};
};

class Strategy {
 public:
  virtual ~Strategy() = default;

  // Asked once at each point that the task could run on from: how long to take it off the CPU.
  virtual Duration pause(const Position& /*point*/, const Timers& /*timers*/) { return {}; }
  // Asked when there are two or more candidates; returns an index. The first is the plain choice: the running
  // task if it can go on, or else the one that has waited longest. The clock, if present, is last.
  virtual std::size_t pick(const Position& point, std::span<const Candidate> candidates) = 0;
};

std::unique_ptr<Strategy> random_walk(std::uint64_t seed);
std::unique_ptr<Strategy> pct(std::uint64_t seed);
std::unique_ptr<Strategy> partial_order_sampling(std::uint64_t seed);
// Always the plain choice.
std::unique_ptr<Strategy> plain_order();

struct PauseLimits {
  int most = 24;
  std::uint32_t odds = 24;  // Against a pause at a new point. Each run multiplies them by up to 16.
  Duration longest_short = std::chrono::milliseconds(2);
  bool until_timeouts = true;
  Duration longest = std::chrono::seconds(10);
};
// Adds pauses to another strategy.
std::unique_ptr<Strategy> with_pauses(std::unique_ptr<Strategy> inner, std::uint64_t seed,
                                      const PauseLimits& limits = {});

// "portfolio" is one of the others, chosen by the seed. Throws BadInput for an unknown name.
inline constexpr std::string_view strategy_names[] = {"portfolio", "random", "pct", "pos", "plain"};
std::unique_ptr<Strategy> make_strategy(std::string_view name, std::uint64_t seed);

}  // namespace verbstorm::sched
