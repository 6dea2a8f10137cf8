#pragma once

#include <list>

#include "sim/process/kernel/calls.hpp"

namespace verbstorm::process {

class Futexes {
 public:
  explicit Futexes(Simulation& simulation) : simulation_(simulation) {}

  Reply answer(Call& call);
  Word wake(const Process& process, Word address, Word most, std::uint32_t bits = ~0U);
  // Another process may have the same word at another address, so all that sleep on a shared one look again.
  void wake_others(const Process& waker);

 private:
  struct Sleeper {
    Thread* thread;
    Word address;
    std::uint32_t expected;
    std::uint32_t bits;
    bool shared;
    bool woken = false;
  };

  Reply wait(Call& call, Time deadline, std::uint32_t bits);
  void rouse(Sleeper& sleeper);

  Simulation& simulation_;
  std::list<Sleeper> sleepers_;  // The longest asleep first.
};

}  // namespace verbstorm::process
