// The supervisor's side of a mailbox.

#include <fmt/core.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>

#include "sim/core/failure.hpp"
#include "sim/process/simulation.hpp"

namespace verbstorm::process {
namespace {

using namespace std::chrono_literals;

// Watches a thread that keeps the turn. Its samples must lie some work apart, or any thread that the host
// had set aside would seem to be spinning.
class Sampler {
 public:
  explicit Sampler(Thread& thread) : thread_(thread) {}

  void look() {
    constexpr Duration work_between_samples = 20us;
    constexpr Duration longest_computation = 20s;
    constexpr Duration longest_standstill = 10min;
    Mailbox& mailbox = thread_.mailbox;
    const Duration work = cpu_time();
    const auto now = std::chrono::steady_clock::now();
    if (std::exchange(calls_, mailbox.local_calls.load()) != calls_ || last_call_ == Duration{})
      last_call_ = work;
    if (std::exchange(work_, work) != work) last_work_ = now;
    if (!thread_.simulation.settings.debugging) {
      if (work - last_call_ > longest_computation) mailbox.overrun = true;
      if (now - last_work_ > longest_standstill)
        thread_.simulation.refuse(thread_, "a wait for something outside the simulation");
    }
    if (awaiting_ && mailbox.nudges == nudges_) return;
    if (std::exchange(awaiting_, false)) last_sample_ = work;
    if (work - last_sample_ < work_between_samples) return;
    awaiting_ = true;
    nudges_ = mailbox.nudges;
    ::syscall(SYS_tgkill, thread_.process.real_id, thread_.real_id, nudge_signal);
  }

 private:
  [[nodiscard]] Duration cpu_time() const {
    clockid_t clock{};
    timespec time{};
    if (::clock_getcpuclockid(thread_.process.real_id, &clock) == 0) ::clock_gettime(clock, &time);
    return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
  }

  Thread& thread_;
  bool awaiting_ = false;  // The last nudge has yet to be taken.
  std::uint32_t nudges_ = 0;
  std::uint32_t calls_ = 0;
  Duration work_{};
  Duration last_call_{};
  Duration last_sample_{};
  std::chrono::steady_clock::time_point last_work_;
};

void give_turn(Mailbox& mailbox) {
  mailbox.turn = Mailbox::threads_turn;
  ::syscall(SYS_futex, &mailbox.turn, FUTEX_WAKE, 1);
}

}  // namespace

void Thread::await_turn(bool in_program) {
  // Most turns are short. A timer that is due after the host's next tick costs little to set and cancel.
  const bool spins = in_program && spins_on_memory;
  timespec tick{0, spins ? 40'000 : 5'000'000};
  for (Sampler sampler(*this); mailbox.turn == Mailbox::threads_turn;) {
    if (::syscall(SYS_futex, &mailbox.turn, FUTEX_WAIT, Mailbox::threads_turn, &tick) == 0 || errno == EAGAIN)
      continue;
    if (!spins) tick.tv_nsec = 1'000'000;
    if (pollfd end{process.pidfd.get(), POLLIN, 0}; ::poll(&end, 1, 0) > 0) {
      simulation.bury(process);
      throw Gone{};
    }
    simulation.settings.on_slow_turn();
    if (in_program) sampler.look();
  }
}

Word Thread::obey(Order order, const SystemCall& call) {
  check_alive();
  lent_ = 0;
  mailbox.order = order;
  mailbox.call = call;
  give_turn(mailbox);
  // Nobody answers for a process that has exited, and one that posix_spawn holds answers much later.
  if (call.number != SYS_exit_group && !in_kernel) await_turn();
  return mailbox.result;
}

void Thread::hand_back(const Reply& reply) {
  while (process.stopped) sleep(&process.changed, never, "SIGCONT");
  check_alive();
  lent_ = 0;
  simulation.shared.clock_ns = std::max(simulation.shared.clock_ns, simulation.now().count());
  ++simulation.shared.changes;
  mailbox.order = reply.order;
  mailbox.result = reply.result;
  mailbox.call = reply.call;
  give_turn(mailbox);
  await_turn(true);
}

FileFacts Thread::describe(Word descriptor) {
  obey(Order::describe, {0, {descriptor}});
  return mailbox.file;
}

RawStack Thread::stack() {
  RawStack stack;
  if (in_kernel) return stack;
  stack.depth = static_cast<std::uint8_t>(std::min<Word>(obey(Order::unwind, {}), stack.addresses.size()));
  std::memcpy(static_cast<void*>(stack.addresses.data()), mailbox.scratch.data(),
              stack.depth * sizeof(void*));
  return stack;
}

}  // namespace verbstorm::process
