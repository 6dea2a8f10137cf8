// How a thread sleeps.
//
// Virtual time passes when threads sleep, so one that polls has to be made to. The longer nothing has
// happened, the longer it dozes, which lets a timeout of seconds pass in a few hundred rounds. It is woken as
// soon as something does happen.

#include <sys/syscall.h>

#include "sim/process/kernel/calls.hpp"

namespace verbstorm::process {

using namespace std::chrono_literals;

void Thread::point(ObjectRef object) {
  simulation.scheduler().point(object);
  check_alive();
}

void Thread::sleep(WaitQueue* queue, Time deadline, const char* what) {
  check_alive();
  idleness_ = 0;
  simulation.scheduler().wait(queue, deadline, {what});
  check_alive();
  mailbox.free_polls = 0;
}

void Thread::doze() {
  // A loop that gives up after so many empty polls has to get through them before it is taken for a hang.
  // That does not matter while something is paused or held, since such time is not counted.
  constexpr Duration poll_time = 200ns;
  constexpr std::int64_t most_polls = 2048;
  const bool counted = !simulation.environment.delaying() && !simulation.fault_holds;
  const Time start = simulation.now();
  const Duration length =
      std::clamp<Duration>((start - simulation.last_activity) / 8, 4us, counted ? 50ms : 5s);
  sleep(&simulation.dozers, start + length, "something to change");
  if (counted)
    mailbox.free_polls =
        static_cast<std::uint32_t>(std::min((simulation.now() - start) / poll_time, most_polls));
}

void Thread::doze_if_idle() {
  if (++idleness_ >= patience) doze();
}

Reply Thread::block(const Wait& wait, const std::function<std::optional<Reply>()>& attempt) {
  // Linux, too, lets a timer run late. A loop of short sleeps that gets nowhere would cost too much without.
  const Time start = simulation.now();
  const Duration shortest = std::clamp<Duration>((start - simulation.last_activity) / 64, 50us, 1ms);
  const Time deadline = wait.deadline > start ? std::max(wait.deadline, start + shortest) : start;
  while (true) {
    if (std::optional<Reply> reply = attempt()) return *reply;
    const SignalSet mask = wait.mask.value_or(mailbox.blocked) & ~shim_signals;
    if (const std::optional<bool> restart = signal_due(*this, mask)) {
      if (wait.mask) return {Order::finish, {SYS_rt_sigsuspend, {lend(mask), sizeof mask}}};
      return *restart && wait.restarts && deadline == never ? Reply(Order::restart, {}) : Reply(-EINTR);
    }
    if (deadline == start) looked_in_vain();
    if (deadline > start && simulation.now() >= deadline && simulation.environment.delaying())
      simulation.timed_out_in_a_pause = true;
    if (simulation.now() >= deadline) return wait.expired;
    passing_mask = wait.mask;
    sleep(wait.queue, deadline, wait.what);
    passing_mask.reset();
  }
}

}  // namespace verbstorm::process
