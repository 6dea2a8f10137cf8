#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "sim/faults/triggers.hpp"
#include "sim/interpose/bench.hpp"

namespace verbstorm::interpose {

using Strikes = std::vector<faults::ArmedFault*>;

// What a delayed or held thing waits behind.
struct Gate {
  bool open = false;
  std::optional<faults::Point> until;
  TaskId held_task = 0;  // Cannot open the gate itself.
  TimerId timer = 0;
  std::function<void()> opened;
};
using Gates = std::vector<std::shared_ptr<Gate>>;
bool all_open(const Gates& gates);

// What a fault struck, for the trace.
struct Victim {
  faults::Point point;
  checks::Subject subject;
  const Call* call = nullptr;
};

// Decides which faults fire, records them, and keeps the time for delays and holds.
class Injector {
 public:
  Injector(Bench& bench, std::uint32_t visits_per_point) : bench_(bench), triggers_(visits_per_point) {}
  ~Injector();

  faults::Triggers& triggers() { return triggers_; }
  void disarm_all();
  [[nodiscard]] std::size_t times_fired() const { return times_fired_; }

  void visit(const Victim& victim, faults::Traits traits = {}) {
    if (triggers_.keeps_visits()) keep_visit({victim.point, victim.subject.label, 0, 0, traits});
    if (triggers_.any_from_outside()) strike_from_outside(victim);
  }
  void keep_visit(faults::Visit visit);
  void strike_from_outside(const Victim& victim);
  // Whether anything could come of working out the traits of a passage through this point.
  [[nodiscard]] bool cares_about(faults::Point point) const {
    return triggers_.keeps_visits() || triggers_.watches(point);
  }
  void fire(faults::ArmedFault& strike, const Victim& victim);

  // These two fire a delay or a hold. One holds the calling task. The other returns a gate for an event or
  // a completion to wait behind, and calls `opened` when it opens.
  void pause(faults::ArmedFault& strike, const Victim& victim);
  std::shared_ptr<Gate> hold_back(faults::ArmedFault& strike, const Victim& victim,
                                  std::function<void()> opened);

  // The calling task has been through this point, which ends the holds that wait for it.
  void passed(faults::Point point) {
    if (!closed_.empty()) open_gates_waiting_for(point);
  }

  // Ends the delay or hold before its time.
  void open(Gate& gate);

  bool labels_visits = true;

 private:
  void open_gates_waiting_for(faults::Point point);

  Bench& bench_;
  faults::Triggers triggers_;
  Gates closed_;
  std::vector<TimerId> timers_;  // Of faults that strike some time after their point.
  WaitQueue paused_;
  std::size_t times_fired_ = 0;
};

// The first strike whose action is a `Wanted`, if any.
template <typename Wanted>
faults::ArmedFault* first_of(const Strikes& strikes) {
  for (faults::ArmedFault* strike : strikes) {
    if (strike->armed && std::holds_alternative<Wanted>(strike->fault.action)) return strike;
  }
  return nullptr;
}

bool is_raise(const faults::Action& action);

}  // namespace verbstorm::interpose
