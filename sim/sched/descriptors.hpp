#pragma once

#include <poll.h>

#include <span>
#include <vector>

#include "sim/sched/scheduler.hpp"

namespace verbstorm::sched {

// Descriptors that exist only in the simulation, so that waiting on one makes no system call.
class Descriptors {
 public:
  explicit Descriptors(Scheduler& scheduler) : scheduler_(scheduler) {}

  int open();
  void close(int descriptor);
  // Each bit of `sources` can hold a descriptor ready.
  void set_ready(int descriptor, std::uint8_t sources, bool ready);
  // False for a descriptor that is not open.
  bool set_nonblocking(int descriptor);
  bool is_nonblocking(int descriptor);
  int poll(std::span<pollfd> descriptors, Time deadline);

  std::function<void(int descriptor, bool ready)> on_change;  // Also told of each further event.

  static ObjectRef object(int descriptor);

 private:
  struct Entry {
    bool open = false;
    bool nonblocking = false;
    std::uint8_t sources = 0;
    std::vector<TaskId> pollers;
  };

  Entry* find(int descriptor);
  int scan(std::span<pollfd> descriptors);

  Scheduler& scheduler_;
  std::vector<Entry> entries_;
  std::vector<int> closed_;
};

}  // namespace verbstorm::sched
