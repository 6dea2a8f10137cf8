#pragma once

#include <functional>
#include <vector>

#include "sim/core/environment.hpp"

namespace verbstorm::sched {

// Pending timers, earliest first. Most timeouts never fire, so cancelling really removes one.
class Timers {
 public:
  TimerId add(Time time, std::function<void()> action);
  void cancel(TimerId timer);

  [[nodiscard]] Time next() const { return heap_.empty() ? never : heap_.front().time; }
  std::function<void()> pop();
  // The distinct times of the timers after `time`, in order.
  [[nodiscard]] std::vector<Time> times_after(Time time) const;

 private:
  struct Entry {
    Time time;
    TimerId id;  // A serial number above the slot's index, so that ids also give the order of ties.
    bool operator<(const Entry& other) const {
      return time != other.time ? time < other.time : id < other.id;
    }
  };
  struct Timer {
    TimerId id = 0;
    std::size_t position = 0;
    std::function<void()> action;
  };
  static constexpr unsigned slot_bits = 24;
  static std::size_t slot_of(TimerId timer) { return timer & ((TimerId{1} << slot_bits) - 1); }

  std::function<void()> remove(std::size_t position);
  void settle(Entry entry, std::size_t position);
  void place(Entry entry, std::size_t position);

  std::vector<Entry> heap_;
  std::vector<Timer> slots_;
  std::vector<std::size_t> free_slots_;
  TimerId serial_ = 0;
};

}  // namespace verbstorm::sched
