#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sim/sched/strategy.hpp"

// A schedule, written down as its departures from the plain order.
namespace verbstorm::sched {

struct Choice {
  enum class Kind : char {
    run = '>',    // "3.17>5": at task 3's 17th point, run task 5. Task 0 is the clock.
    pause = '+',  // "3.17+2000": pause task 3 there for 2000 ns.
    check = '=',  // "3.17=48879": a digest of every point so far, which locates a divergence.
  };
  TaskId task = 0;
  std::uint32_t count = 0;
  Kind kind = Kind::run;
  std::uint64_t value = 0;
  bool operator==(const Choice&) const = default;
};

std::string to_string(const Choice& choice);
std::string to_string(const std::vector<Choice>& choices);
// Throws BadInput.
std::vector<Choice> parse_choices(std::string_view text);

// Hands `sink` each choice of `inner` as it is made.
std::unique_ptr<Strategy> recording(std::unique_ptr<Strategy> inner, std::function<void(const Choice&)> sink);

// Follows `choices`. Those that no longer fit are passed over, after `diverged` has been told why.
using Diverged = std::function<void(const std::string& why)>;
std::unique_ptr<Strategy> replaying(const std::vector<Choice>& choices, Diverged diverged);

}  // namespace verbstorm::sched
