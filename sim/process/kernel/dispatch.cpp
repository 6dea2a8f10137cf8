// Which system calls the simulator knows. The shim's calls.cpp lists those that never come here.

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/times.h>

#include "sim/process/kernel/calls.hpp"
#include "sim/process/kernel/files.hpp"
#include "sim/process/kernel/futexes.hpp"
#include "sim/process/kernel/sockets.hpp"

namespace verbstorm::process {
namespace {

std::string name_of_call(Word number) {
  constexpr std::pair<Word, const char*> names[] = {
#include "system_calls.inc"
  };
  const auto* found = std::ranges::find(names, number, &std::pair<Word, const char*>::first);
  return found != std::end(names) ? found->second : fmt::format("number {}", number);
}

// The machine has two processors, and every thread finds itself on the first.
Reply tell_processors(Call& call) {
  if (call.number == SYS_getcpu) {
    for (const Word answer : {call.args[0], call.args[1]}) {
      if (answer != 0) call.thread.write(answer, 0U);
    }
    return 0;
  }
  if (call.number_at(1) < 8) return -EINVAL;
  call.thread.write(call.args[2], Word{0b11});
  return 8;
}

// No process has used any processor time.
Reply tell_usage(Call& call) {
  if (call.number == SYS_getrusage) return call.thread.write(call.args[1], rusage{}), 0;
  if (call.args[0] != 0) call.thread.write(call.args[0], tms{});
  constexpr Word tick_ns = 10'000'000;
  return (monotonic_start_ns + call.simulation().now().count()) / tick_ns;
}

}  // namespace

Reply answer_system_call(Call& call) {
  Simulation& simulation = call.simulation();
  // clang-format off
  switch (call.number) {
    case SYS_read: case SYS_readv: case SYS_write: case SYS_writev: case SYS_sendto: case SYS_sendmsg:
    case SYS_sendmmsg: case SYS_recvfrom: case SYS_recvmsg:
      return transfer(call);
    case SYS_sendfile:
      return send_file(call);
    case SYS_futex:
      return simulation.futexes->answer(call);
    case SYS_poll: case SYS_ppoll: case SYS_select: case SYS_pselect6:
      return poll_descriptors(call);
    case SYS_epoll_wait: case SYS_epoll_pwait: case SYS_epoll_pwait2:
      return await_epoll(call);
    case SYS_epoll_ctl:
      simulation.wake_pollers();
      return call.pass_on();
    case SYS_close: case SYS_close_range: case SYS_dup2: case SYS_dup3:
      return close_descriptors(call);
    case SYS_flock: case SYS_fcntl:
      return lock_file(call);
    case SYS_fstat:
      return describe_file(call);
    case SYS_ioctl:
      return control_device(call);
    case SYS_open: case SYS_openat: case SYS_stat: case SYS_lstat: case SYS_newfstatat: case SYS_statx:
    case SYS_access: case SYS_faccessat: case SYS_faccessat2: case SYS_readlink: case SYS_readlinkat:
      return use_path(call);
    case SYS_socket:
      return simulation.sockets->open(call);
    case SYS_bind: case SYS_listen: case SYS_connect: case SYS_accept: case SYS_accept4: case SYS_shutdown:
    case SYS_getsockname: case SYS_getpeername: case SYS_getsockopt: case SYS_setsockopt:
    case SYS_timerfd_settime: case SYS_timerfd_gettime:
      if (const auto file = simulation.files->find(call.file)) return file->control(call);
      return simulation.sockets->answer(call);
    case SYS_nanosleep: case SYS_clock_nanosleep:
      return sleep_call(call);
    case SYS_alarm: case SYS_setitimer: case SYS_getitimer:
      return interval_timer(call);
    case SYS_timer_create: case SYS_timer_settime: case SYS_timer_gettime: case SYS_timer_getoverrun:
    case SYS_timer_delete:
      return posix_timer(call);
    case SYS_timerfd_create:
      return make_timerfd(call);
    case SYS_sched_yield:
      return call.thread.doze(), 0;
    case SYS_clone: case SYS_fork: case SYS_vfork:
      return clone_task(call);
    case SYS_execve: case SYS_execveat:
      return run_program(call);
    case SYS_exit: case SYS_exit_group:
      return exit_task(call);
    case SYS_wait4: case SYS_waitid:
      return await_child(call);
    case SYS_getppid: case SYS_getpgrp: case SYS_getpgid: case SYS_setpgid: case SYS_getsid: case SYS_setsid:
    case SYS_prlimit64: case SYS_pidfd_open: case SYS_process_vm_readv: case SYS_process_vm_writev:
    case SYS_sched_getparam: case SYS_sched_getscheduler:
      return pass_on_with_ids(call);
    case SYS_prctl: case SYS_set_tid_address:
      return control_process(call);
    case SYS_kill: case SYS_tkill: case SYS_tgkill: case SYS_rt_sigqueueinfo: case SYS_rt_tgsigqueueinfo:
      return kill_task(call);
    case SYS_pause: case SYS_rt_sigsuspend: case SYS_rt_sigtimedwait:
      return await_signal(call);
    case SYS_getrandom:
      return fill_randomly(call.thread, call.args[0], call.args[1]);
    case SYS_getcpu: case SYS_sched_getaffinity:
      return tell_processors(call);
    case SYS_getrusage: case SYS_times:
      return tell_usage(call);
    // The scheduler may run any thread at any time, whatever these ask for.
    case SYS_sched_setaffinity: case SYS_sched_setparam: case SYS_sched_setscheduler:
      return 0;
    case SYS_setuid: case SYS_setgid: case SYS_setreuid: case SYS_setregid: case SYS_setresuid:
    case SYS_setresgid: case SYS_setgroups: case SYS_setfsuid: case SYS_setfsgid:
      return call.pass_on();
    // Older kernels lack these, so their callers have another way.
    case SYS_clone3: case SYS_openat2: case SYS_futex_waitv: case SYS_pidfd_send_signal:
    case SYS_userfaultfd: case SYS_perf_event_open:
      return -ENOSYS;
    case SYS_splice:
      return -EINVAL;  // As for any descriptors that cannot do it.
    default:
      simulation.refuse(call.thread, "the system call " + name_of_call(call.number));
  }
  // clang-format on
}

}  // namespace verbstorm::process
