#include "sim/process/kernel/futexes.hpp"

#include <fmt/core.h>
#include <linux/futex.h>

namespace verbstorm::process {

Reply Futexes::answer(Call& call) {
  Thread& thread = call.thread;
  const int operation = call.number_at(1);
  const auto bits = static_cast<std::uint32_t>(call.args[5]);
  const auto wake_up = [&](Word most, std::uint32_t wanted) {
    if ((operation & FUTEX_PRIVATE_FLAG) == 0) wake_others(thread.process);
    return wake(thread.process, call.args[0], most, wanted);
  };
  switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
      return wait(call, deadline_after(thread, call.args[3]), ~0U);
    case FUTEX_WAIT_BITSET: {
      const Word clock = (operation & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
      return wait(call, deadline_at(thread, call.args[3], clock), bits);
    }
    case FUTEX_WAKE:
      return wake_up(call.number_at(2), ~0U);
    case FUTEX_WAKE_BITSET:
      return wake_up(call.number_at(2), bits);
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
      return wake_up(INT32_MAX, ~0U);  // A sleeper has to expect a wake-up for no reason.
    default:
      simulation_.refuse(thread, fmt::format("futex operation {}, as for a mutex that passes on priority",
                                             operation & FUTEX_CMD_MASK));
  }
}

Reply Futexes::wait(Call& call, Time deadline, std::uint32_t bits) {
  Thread& thread = call.thread;
  const auto expected = static_cast<std::uint32_t>(call.args[2]);
  if (thread.read<std::uint32_t>(call.args[0]) != expected) return -EAGAIN;
  const bool shared = (call.args[1] & FUTEX_PRIVATE_FLAG) == 0;
  const auto sleeper = sleepers_.insert(sleepers_.end(), {&thread, call.args[0], expected, bits, shared});
  // pthread_join does not say that its word is private.
  const auto is_joined = [&](const Thread* other) { return other->cleared_at_exit == call.args[0]; };
  thread.awaits_sibling =
      deadline == never && (!shared || std::ranges::any_of(thread.process.threads, is_joined));
  const Reply reply = thread.block({nullptr, "a lock", deadline, -ETIMEDOUT, true},
                                   [&] { return sleeper->woken ? std::optional<Reply>(0) : std::nullopt; });
  thread.awaits_sibling = false;
  sleepers_.erase(sleeper);
  return reply;
}

void Futexes::rouse(Sleeper& sleeper) {
  sleeper.woken = true;
  sleeper.thread->awaits_sibling = false;
  simulation_.scheduler().wake(sleeper.thread->task);
  simulation_.note_activity();
}

Word Futexes::wake(const Process& process, Word address, Word most, std::uint32_t bits) {
  sleepers_.remove_if([](const Sleeper& sleeper) { return sleeper.thread->gone; });
  Word count = 0;
  for (Sleeper& sleeper : sleepers_) {
    if (sleeper.woken || &sleeper.thread->process != &process || sleeper.address != address ||
        (sleeper.bits & bits) == 0) {
      continue;
    }
    rouse(sleeper);
    if (++count >= most) break;
  }
  return count;
}

void Futexes::wake_others(const Process& waker) {
  for (Sleeper& sleeper : sleepers_) {
    Thread& thread = *sleeper.thread;
    if (thread.gone || !sleeper.shared || &thread.process == &waker || thread.awaits_sibling) continue;
    rouse(sleeper);
  }
}

}  // namespace verbstorm::process
