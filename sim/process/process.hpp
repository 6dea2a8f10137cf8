#pragma once

#include <map>
#include <memory>

#include "sim/fabric/verbs/objects.hpp"
#include "sim/host/descriptor.hpp"
#include "sim/process/thread.hpp"

namespace verbstorm::process {

// Sends a signal to a process, or wakes the readers of a timerfd, once or at intervals.
struct Alarm {
  TimerId timer = 0;
  Time due = never;
  Duration interval{};
  Word clock = 1;
  std::function<void()> ring;
};

class Process final : public fabric::AddressSpace {
 public:
  // memory.cpp
  void fetch(const std::byte* from, std::span<std::byte> into) override;
  void store(std::byte* into, std::span<const std::byte> from) override;

  pid_t id = 0;  // As the program knows it.
  pid_t real_id = 0;
  host::Descriptor pidfd;
  Process* parent = nullptr;     // Null for a child of the supervisor.
  std::vector<Thread*> threads;  // Those that have not ended.
  bool dead = false;
  std::optional<int> wait_status;  // Known for a child of the supervisor.
  bool forked = false;             // It still runs its parent's program.
  bool exited_in_haste = false;    // While another of its threads was not asleep in a call.
  bool stopped = false;
  int death_signal = 0;  // For when its parent ends.
  WaitQueue changed;     // It has run a new program, gone on after a stop, or ended.
  fabric::Cable cable;
  Alarm real_timer;
  std::map<Word, Alarm> timers;
  Word last_timer = -1;
};

}  // namespace verbstorm::process
