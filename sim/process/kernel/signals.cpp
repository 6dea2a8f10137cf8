// Signals are real. A thread that waits for its turn has them all blocked, so one stays pending until the
// scheduler lets a thread go on that takes it.

#include "sim/process/kernel/calls.hpp"

namespace verbstorm::process {
namespace {

constexpr SignalSet ignored_by_default =
    signal_bit(SIGCHLD) | signal_bit(SIGURG) | signal_bit(SIGWINCH) | signal_bit(SIGCONT);
constexpr SignalSet stopping =
    signal_bit(SIGSTOP) | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) | signal_bit(SIGTTOU);

// As in Linux, the first thread has first call.
Thread* willing_thread(Process& process, int signal) {
  const auto found = std::ranges::find_if(process.threads, [&](const Thread* thread) {
    return (thread->passing_mask.value_or(thread->mailbox.blocked) & signal_bit(signal)) == 0;
  });
  return found != process.threads.end() ? *found : nullptr;
}

// Only a thread itself may say who sent it a signal, and the C library checks that of its own.
void make_pending(Process& process, const siginfo_t& details, Thread* target) try {
  const int signal = details.si_signo;
  Thread& sender = target != nullptr ? *target : *process.threads.front();
  if (sender.in_kernel || (target == nullptr && sender.id != process.id)) {
    ::kill(process.real_id, signal);
  } else if (target != nullptr) {
    sender.run(SYS_rt_tgsigqueueinfo, process.real_id, sender.real_id, signal, sender.lend(details));
  } else {
    sender.run(SYS_rt_sigqueueinfo, process.real_id, signal, sender.lend(details));
  }
} catch (const Gone&) {  // NOLINT(bugprone-empty-catch): it has died of it.
}

std::vector<Process*> addressees(Call& call, Word id) {
  Simulation& simulation = call.simulation();
  if (id > 0) {
    const Thread* thread = simulation.find_thread(id);
    Process* process = thread != nullptr ? &thread->process : simulation.find_process(id);
    const bool exists = process != nullptr && (!process->dead || ::kill(process->real_id, 0) == 0);
    return exists ? std::vector{process} : std::vector<Process*>{};
  }
  const Process* leader = simulation.find_process(-id);
  const pid_t group = id == 0             ? ::getpgid(call.thread.process.real_id)
                      : leader != nullptr ? leader->real_id
                                          : 0;
  std::vector<Process*> members;
  for (Process& process : simulation.processes) {
    if (process.dead) continue;
    if (id == -1 ? &process != &call.thread.process : ::getpgid(process.real_id) == group)
      members.push_back(&process);
  }
  return members;
}

}  // namespace

void expect_signal(Simulation& simulation, Process& process) {
  for (Thread* thread : process.threads) {
    thread->may_have_signal = true;
    if (thread->task != 0) simulation.scheduler().wake(thread->task);
  }
}

void send_signal(Simulation& simulation, Process& process, const siginfo_t& details, Thread* target) {
  const int signal = details.si_signo;
  if (process.dead || signal == 0) return;
  simulation.note_activity();
  if (signal == SIGKILL) {
    ::kill(process.real_id, SIGKILL);
    return simulation.bury(process);
  }
  if (signal == SIGCONT) simulation.scheduler().wake_all(process.changed);
  if (signal == SIGCONT) process.stopped = false;
  if ((signal_bit(signal) & stopping) != 0) {
    process.stopped = true;  // A thread that was really stopped could not take its turn.
    return;
  }
  make_pending(process, details, target != nullptr ? target : willing_thread(process, signal));
  expect_signal(simulation, process);
}

std::optional<bool> signal_due(Thread& thread, SignalSet mask) {
  if (!thread.may_have_signal) return std::nullopt;
  const Word set_at = thread.lend(SignalSet{});
  thread.run(SYS_rt_sigpending, set_at, sizeof mask);
  const auto pending = thread.returned<SignalSet>(set_at);
  thread.may_have_signal = pending != 0;
  for (int signal = 1; signal < nudge_signal; ++signal) {
    if ((pending & ~mask & signal_bit(signal)) == 0) continue;
    const Word action_at = thread.lend(SignalAction{});
    thread.run(SYS_rt_sigaction, signal, 0, action_at, sizeof mask);
    const auto action = thread.returned<SignalAction>(action_at);
    const bool ignored = action.handler == reinterpret_cast<Word>(SIG_IGN) ||
                         (action.handler == 0 && (signal_bit(signal) & ignored_by_default) != 0);
    if (!ignored) return (action.flags & SA_RESTART) != 0;
  }
  return std::nullopt;
}

Reply kill_task(Call& call) {
  const bool names_both = call.number == SYS_tgkill || call.number == SYS_rt_tgsigqueueinfo;
  const bool to_thread = names_both || call.number == SYS_tkill;
  const std::size_t first = names_both ? 1 : 0;
  const int signal = call.number_at(first + 1);
  if (signal < 0 || signal > nudge_signal) return -EINVAL;
  if (signal == nudge_signal || signal == SIGSYS)
    call.simulation().refuse(call.thread, signal == SIGSYS ? "SIGSYS" : "SIGRTMAX");
  siginfo_t details{.si_code = to_thread ? SI_TKILL : SI_USER};
  details.si_pid = call.thread.process.id;
  details.si_uid = ::getuid();
  if (call.number == SYS_rt_sigqueueinfo || call.number == SYS_rt_tgsigqueueinfo)
    details = call.thread.read<siginfo_t>(call.args.at(first + 2));
  details.si_signo = signal;

  if (to_thread) {
    Thread* target = call.simulation().find_thread(call.number_at(first));
    if (target == nullptr) return -ESRCH;
    // The shim's own handler takes this one at once, so it must not come while the thread is in the shim.
    if (signal == SIGSEGV && target == &call.thread)
      return {Order::finish, {SYS_tgkill, {target->process.real_id, target->real_id, signal}}};
    send_signal(call.simulation(), target->process, details, target);
    return 0;
  }
  const std::vector<Process*> processes = addressees(call, call.number_at(0));
  for (Process* process : processes) send_signal(call.simulation(), *process, details);
  return processes.empty() ? -ESRCH : 0;
}

Reply await_signal(Call& call) {
  Thread& thread = call.thread;
  Wait wait{.what = "a signal", .expired = -EAGAIN};
  if (call.number == SYS_rt_sigsuspend) wait.mask = thread.read<SignalSet>(call.args[0]);
  if (call.number == SYS_rt_sigtimedwait) wait.deadline = deadline_after(thread, call.args[2]);
  return thread.block(wait, [&]() -> std::optional<Reply> {
    if (call.number != SYS_rt_sigtimedwait) return std::nullopt;
    const SignalSet wanted = thread.read<SignalSet>(call.args[0]) & ~shim_signals;
    const Word taken =
        thread.run(call.number, thread.lend(wanted), call.args[1], thread.lend(timespec{}), sizeof wanted);
    return taken != -EAGAIN ? std::optional<Reply>(taken) : std::nullopt;
  });
}

}  // namespace verbstorm::process
