#include "sim/sched/timers.hpp"

#include <algorithm>
#include <utility>

namespace verbstorm::sched {

TimerId Timers::add(Time time, std::function<void()> action) {
  std::size_t index = slots_.size();
  if (free_slots_.empty()) {
    slots_.emplace_back();
  } else {
    index = free_slots_.back();
    free_slots_.pop_back();
  }
  const TimerId id = ++serial_ << slot_bits | index;
  slots_[index].id = id;
  slots_[index].action = std::move(action);
  heap_.push_back({time, id});
  settle({time, id}, heap_.size() - 1);
  return id;
}

void Timers::cancel(TimerId timer) {
  const std::size_t index = slot_of(timer);
  if (timer != 0 && index < slots_.size() && slots_[index].id == timer) remove(slots_[index].position);
}

std::function<void()> Timers::pop() {
  return remove(0);
}

std::vector<Time> Timers::times_after(Time time) const {
  std::vector<Time> times;
  for (const Entry& entry : heap_) {
    if (entry.time > time && entry.time != never) times.push_back(entry.time);
  }
  std::sort(times.begin(), times.end());
  times.erase(std::unique(times.begin(), times.end()), times.end());
  return times;
}

std::function<void()> Timers::remove(std::size_t position) {
  const std::size_t index = slot_of(heap_[position].id);
  slots_[index].id = 0;
  free_slots_.push_back(index);
  const Entry last = heap_.back();
  heap_.pop_back();
  if (position < heap_.size()) settle(last, position);
  return std::exchange(slots_[index].action, nullptr);
}

// Moves the hole at `position` up or down to where `entry` belongs.
void Timers::settle(Entry entry, std::size_t position) {
  while (position > 0 && entry < heap_[(position - 1) / 2]) {
    place(heap_[(position - 1) / 2], position);
    position = (position - 1) / 2;
  }
  for (std::size_t child = 2 * position + 1; child < heap_.size(); child = 2 * position + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1] < heap_[child]) ++child;
    if (!(heap_[child] < entry)) break;
    place(heap_[child], position);
    position = child;
  }
  place(entry, position);
}

void Timers::place(Entry entry, std::size_t position) {
  heap_[position] = entry;
  slots_[slot_of(entry.id)].position = position;
}

}  // namespace verbstorm::sched
