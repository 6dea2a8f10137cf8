#pragma once

#include <rtrs/common.hpp>

#include "rtrs/runtime/sync.hpp"

namespace rtrs::transport {

bool allowed(rt::Side side, PathState from, PathState to);

// A path's state. Any thread may read it; changing it needs the path's lock.
class StateMachine {
 public:
  explicit StateMachine(rt::Side side) : side_(side) {}

  [[nodiscard]] PathState get() const { return state_.load(); }
  [[nodiscard]] bool is(PathState state) const { return get() == state; }
  // False, and nothing changes, if the table has no such transition.
  bool change(PathState to);

 private:
  rt::Side side_;
  rt::Atomic<PathState> state_{PathState::connecting};
};

void note_failure(const Error& error);

struct TrafficCounters {
  rt::Counter reads;
  rt::Counter read_bytes;
  rt::Counter writes;
  rt::Counter write_bytes;

  void count(Direction direction, std::size_t bytes) {
    (direction == Direction::read ? reads : writes).add();
    (direction == Direction::read ? read_bytes : write_bytes).add(bytes);
  }
  void reset() {
    for (rt::Counter* counter : {&reads, &read_bytes, &writes, &write_bytes}) counter->reset();
  }
  [[nodiscard]] Traffic value() const {
    return {reads.value(), read_bytes.value(), writes.value(), write_bytes.value()};
  }
};

}  // namespace rtrs::transport
