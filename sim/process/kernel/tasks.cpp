// clone, exec, exit and wait. The real kernel does the work, and the program sees the simulator's ids.

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "sim/process/kernel/calls.hpp"
#include "sim/process/kernel/files.hpp"
#include "sim/process/kernel/futexes.hpp"
#include "sim/process/rdma/verbs.hpp"

namespace verbstorm::process {
namespace {

using namespace std::chrono_literals;

// Keeps the sign, which marks a group. An id from outside the run is left to name nothing.
Word real_id(Simulation& simulation, Word id) {
  if (id == 0 || id == -1) return id;
  if (id < 0) return -real_id(simulation, -id);
  if (const Thread* thread = simulation.find_thread(id)) return thread->real_id;
  const Process* process = simulation.find_process(id);
  return process != nullptr ? process->real_id : INT32_MAX;
}

Word simulated_id(Simulation& simulation, Word result) {
  const Process* process = simulation.find_process(result);
  return process != nullptr ? process->id : result;
}

void await_new_program(Thread& parent, Process& child) {
  while (child.forked && !child.dead) parent.sleep(&child.changed, never, "its child to run a program");
}

// The parent stays in the real kernel until the child has run a program, so the child's id comes from the
// child.
Reply spawn_borrower(Call& call, const SystemCall& clone) {
  Simulation& simulation = call.simulation();
  Thread& parent = call.thread;
  Process& process = simulation.add_process(&parent.process);
  Thread& child = simulation.add_thread(process);
  process.forked = child.mailbox.borrows_memory = parent.in_kernel = true;
  parent.obey(Order::clone, clone);
  while (child.mailbox.turn == Mailbox::threads_turn && parent.mailbox.turn == Mailbox::threads_turn)
    ::sched_yield();
  process.real_id = child.real_id = child.mailbox.real_pid;
  if (process.real_id == 0) {
    simulation.end_thread(child);
    process.dead = true;
  } else {
    simulation.welcome(child);
  }
  await_new_program(parent, process);
  parent.in_kernel = false;
  parent.await_turn();
  return simulated_id(simulation, parent.mailbox.result);
}

bool keeps_the_shim(Call& call, Word environment) {
  bool preloads = false;
  bool finds_supervisor = false;
  for (; environment != 0; environment += 8) {
    const Word entry = call.thread.read<Word>(environment);
    if (entry == 0) break;
    const std::string setting = call.thread.read_text(entry);
    if (setting.starts_with("LD_PRELOAD=")) preloads = setting.find(shim_name) != std::string::npos;
    finds_supervisor |= setting == shared_setting(call.simulation());
  }
  return preloads && finds_supervisor;
}

void check_exec(Call& call) {
  const bool relative = call.number == SYS_execveat;
  const std::string name = call.thread.read_text(call.args[relative ? 1 : 0]);
  std::filesystem::path file = fmt::format("/proc/{}", call.thread.real_id);
  file /= relative && call.number_at(0) != AT_FDCWD ? fmt::format("fd/{}", call.number_at(0)) : "cwd";
  if (constexpr std::string_view own = "/proc/self/"; name.starts_with(own)) {
    file = fmt::format("/proc/{}/{}", call.thread.real_id, name.substr(own.size()));
  } else if (!name.empty()) {
    file /= name;
  }
  if (::access(file.c_str(), X_OK) != 0) throw CallFailed{errno};
  call.simulation().settings.check_program(file, name);
  if (!keeps_the_shim(call, call.args[relative ? 3 : 2])) {
    call.simulation().refuse(call.thread,
                             fmt::format("a way to run {} without LD_PRELOAD and {}", name, shared_variable));
  }
}

}  // namespace

Reply clone_task(Call& call) {
  Simulation& simulation = call.simulation();
  Thread& parent = call.thread;
  SystemCall clone{SYS_clone, call.args};
  if (call.number != SYS_clone) clone.args = {call.number == SYS_vfork ? CLONE_VFORK | SIGCHLD : SIGCHLD};
  const Word flags = clone.args[0];
  const bool is_thread = (flags & CLONE_THREAD) != 0;
  if (!is_thread && (flags & CLONE_VM) != 0 && clone.args[1] != 0) {
    if ((flags & CLONE_VFORK) == 0) simulation.refuse(parent, "processes that share all their memory");
    return spawn_borrower(call, clone);
  }
  if (is_thread && (flags & CLONE_SETTLS) == 0)
    simulation.refuse(parent, "threads that are not the C library's");
  if (!is_thread) clone.args[0] &= ~(CLONE_VM | CLONE_VFORK);  // Its stack holds the shim's frames.

  Process& process = is_thread ? parent.process : simulation.add_process(&parent.process);
  Thread& child = simulation.add_thread(process);
  const Word made = parent.obey(Order::clone, clone);
  if (made < 0) {
    simulation.end_thread(child);
    process.dead = !is_thread;
    return made;
  }
  child.real_id = static_cast<pid_t>(made);
  if ((flags & CLONE_CHILD_CLEARTID) != 0) child.cleared_at_exit = clone.args[3];
  if (!is_thread) {
    process.real_id = child.real_id;
    process.forked = true;
  }
  simulation.welcome(child);
  simulation.note_activity();
  if ((flags & CLONE_VFORK) != 0) await_new_program(parent, process);
  return child.id;
}

Reply run_program(Call& call) {
  Simulation& simulation = call.simulation();
  Thread& thread = call.thread;
  Process& process = thread.process;
  check_exec(call);
  const SignalSet blocked = thread.mailbox.blocked;
  simulation.shared.newcomer =
      static_cast<std::uint32_t>(&thread.mailbox - simulation.shared.mailboxes.data());
  const Word error = call.pass_on();
  if (thread.mailbox.request != Request::hello) return error;

  for (Thread* other : std::vector(process.threads)) {
    if (other != &thread) simulation.end_thread(*other);
  }
  thread.id = thread.mailbox.tid = process.id;
  thread.real_id = process.real_id;
  thread.cleared_at_exit = 0;
  thread.mailbox.blocked = blocked;
  process.forked = thread.mailbox.borrows_memory = false;
  stop_alarms(simulation, process, false);
  simulation.scheduler().wake_all(process.changed);
  simulation.wake_pollers();
  simulation.files->release_closed();
  simulation.verbs->release(process);
  return 0;
}

Reply exit_task(Call& call) {
  Simulation& simulation = call.simulation();
  Thread& thread = call.thread;
  if (call.number == SYS_exit_group || thread.process.threads.size() == 1) {
    thread.process.exited_in_haste = std::ranges::any_of(thread.process.threads, [&](const Thread* other) {
      return other != &thread && (!other->call_under_way || !simulation.scheduler().is_asleep(other->task));
    });
    thread.run(SYS_exit_group, call.args[0]);
    simulation.bury(thread.process);
    throw Gone{};
  }
  std::ignore = call.pass_on();
  simulation.end_thread(thread);
  simulation.note_activity();
  if (thread.cleared_at_exit != 0) {
    thread.process.store(reinterpret_cast<std::byte*>(thread.cleared_at_exit), std::array<std::byte, 4>{});
    simulation.futexes->wake(thread.process, thread.cleared_at_exit, INT32_MAX);
  }
  throw Gone{};
}

Reply await_child(Call& call) {
  Simulation& simulation = call.simulation();
  Thread& thread = call.thread;
  const bool detailed = call.number == SYS_waitid;
  const int options = call.number_at(detailed ? 3 : 2);
  const auto attempt = [&]() -> Word {
    if (!detailed)
      return thread.run(SYS_wait4, real_id(simulation, call.number_at(0)), call.args[1], options | WNOHANG,
                        0);
    const Word which = call.number_at(0) == P_PIDFD ? call.args[1] : real_id(simulation, call.number_at(1));
    const Word at = thread.lend(siginfo_t{});
    if (const Word error = thread.run(SYS_waitid, call.args[0], which, at, options | WNOHANG, 0))
      return error;
    auto details = thread.returned<siginfo_t>(at);
    details.si_pid = static_cast<pid_t>(simulated_id(simulation, details.si_pid));
    details.si_utime = details.si_stime = 0;
    if (call.args[2] != 0) thread.write(call.args[2], details);
    return details.si_pid;
  };
  const Time deadline = (options & WNOHANG) != 0 ? Time{} : never;
  return thread.block({&simulation.onlookers, "a child", deadline, 0, true}, [&]() -> std::optional<Reply> {
    const Word child = attempt();
    if (child <= 0) return child < 0 ? std::optional<Reply>(child) : std::nullopt;
    if (const Word usage = call.args[detailed ? 4 : 3]) thread.write(usage, rusage{});
    return detailed ? 0 : simulated_id(simulation, child);
  });
}

Reply pass_on_with_ids(Call& call) {
  Simulation& simulation = call.simulation();
  if (call.number == SYS_getppid) {
    const Process* parent = call.thread.process.parent;
    return parent != nullptr ? parent->id : 1;
  }
  call.args[0] = real_id(simulation, call.number_at(0));
  if (call.number == SYS_setpgid) call.args[1] = real_id(simulation, call.number_at(1));
  const Word result = call.pass_on();
  const bool gives_id = call.number == SYS_getpgrp || call.number == SYS_getpgid ||
                        call.number == SYS_getsid || call.number == SYS_setsid;
  return gives_id ? simulated_id(simulation, result) : result;
}

Reply control_process(Call& call) {
  Thread& thread = call.thread;
  if (call.number == SYS_set_tid_address) {
    thread.cleared_at_exit = call.args[0];
    return thread.id;
  }
  switch (call.number_at(0)) {
    case PR_SET_PDEATHSIG:
      thread.process.death_signal = call.number_at(1);
      return 0;
    case PR_GET_PDEATHSIG:
      thread.write(call.args[1], thread.process.death_signal);
      return 0;
    case PR_SET_DUMPABLE:  // It would shut the supervisor out of the process's memory.
    case PR_SET_PTRACER:
      return 0;
    case PR_SET_CHILD_SUBREAPER:
    case PR_SET_SECCOMP:
    case PR_SET_SYSCALL_USER_DISPATCH:
    case PR_SET_TSC:
      call.simulation().refuse(thread, fmt::format("option {} of prctl", call.number_at(0)));
    default:
      return call.pass_on();
  }
}

}  // namespace verbstorm::process
