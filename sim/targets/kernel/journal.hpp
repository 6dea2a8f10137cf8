#pragma once

#include <string>
#include <vector>

#include "sim/core/result.hpp"
#include "sim/targets/kernel/fault.hpp"
#include "sim/targets/kernel/frames.hpp"

// Makes a story of what came out of the guest: verbstorm.ko's records, mixed with the kernel's log. Besides
// the kinds in module/protocol.h, user space says:
//   begin, finish         a run's bounds. Its time counts from the first
//   scenario NAME         before a scenario's run
//   armed FAULT           before each is armed
//   step NAME, note TEXT, state TEXT
//   broke WHY, unable WHY   the rig failed, or the machine lacks something
namespace verbstorm::kernel {

// A line in the kernel's log that does as the record `begin`, where the module is not loaded.
inline constexpr std::string_view begin_mark = "verbstorm: a run begins";

// Of the lines that are no task's: the log, and states. It is above any process id.
inline constexpr TaskId onlooker_task = 1U << 30U;

// A passage of a point, and what selects it again.
struct Visit {
  std::size_t point = 0;
  std::string step;
  std::string function;
  std::uint64_t offset = 0;
  std::uint32_t nth = 0;  // Of that point in that function, in the steps of that name.
  bool may_sleep = false;
  bool may_fail = false;
  bool in_handler = false;
  Side side = Side::none;

  void serialize(auto& archive) {
    archive(point, step, function, offset, nth, may_sleep, may_fail, in_handler, side);
  }
};

struct Story {
  std::vector<TraceLine> trace;
  std::vector<Finding> findings;  // In order of time.
  std::vector<Visit> visits;
  std::vector<bool> fired;  // In order of arming.
  std::uint64_t faults_fired = 0;
  bool began = false;
  bool ended = false;
  std::string broke;
  std::string unable;
};

// A last line with no end is left out.
Story read_story(std::string_view journal, Sources& sources);

// The one kind of finding that leaves the kernel as well as it was.
inline constexpr std::string_view harmless_kind = "dangling-qp";

// These two look at whole lines, and are quick. The first passes over the harmless kind.
bool has_finding(std::string_view journal);
bool has_end(std::string_view journal);

}  // namespace verbstorm::kernel
