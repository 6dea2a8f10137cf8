#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sim/core/recorder.hpp"
#include "sim/faults/catalogue.hpp"
#include "sim/sched/choices.hpp"

namespace verbstorm::run {

// How threads are interleaved. On real devices only `pauses` has a meaning.
struct Schedule {
  std::string strategy = "portfolio";
  bool pauses = false;  // Takes threads off the CPU now and then, even until a timeout.
  sched::PauseLimits pause_limits;
  // Followed in place of those above. If `exact`, a choice that does not fit ends the run in error.
  std::optional<std::vector<sched::Choice>> choices;
  bool exact = false;
  bool recorded = false;  // The choices that are made are wanted.
};

// A journal that must not return from an error: the tasks of a run cannot be unwound.
class Observer : public Journal {
 public:
  virtual void on_device(const std::string& /*name*/) {}
  virtual void on_choice(const sched::Choice& /*choice*/) {}
  // Must not return either. An exception would not do: a scheduling point may lie inside a destructor.
  virtual void on_divergence(const std::string& /*reason*/) { std::abort(); }
  virtual void on_visit(const faults::Visit& /*visit*/) {}

  Recorder* recorder = nullptr;           // Set while a run is under way.
  std::atomic<bool>* delaying = nullptr;  // Shows a supervisor that real time passes by a fault's will.
};

// `diverged` is told "the replay diverged at ..." if an exact schedule cannot be followed, and `record` each
// choice of a recorded one.
std::unique_ptr<sched::Strategy> strategy_for(const Schedule& schedule, std::uint64_t seed,
                                              const sched::Diverged& diverged,
                                              std::function<void(const sched::Choice&)> record);

}  // namespace verbstorm::run
