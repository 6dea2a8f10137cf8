#pragma once

#include <sys/syscall.h>

#include <csignal>

#include "sim/process/simulation.hpp"

// The simulated machine's kernel. Where the real one gives an answer that depends on nothing but the program,
// the thread is told to make the call itself, in a form that cannot sleep. A result is as the kernel's: minus
// an errno on failure.
namespace verbstorm::process {

struct Call {
  Thread& thread;
  Word number;
  std::array<Word, 6> args;
  FileFacts file;  // Of the first argument, if that is a descriptor.
  // No other thread may run before this one is back in the shim.
  bool returns_at_once = false;

  [[nodiscard]] Simulation& simulation() const { return thread.simulation; }
  // An argument of type int, whose upper half may hold anything.
  [[nodiscard]] int number_at(std::size_t index) const { return static_cast<int>(args.at(index)); }
  [[nodiscard]] Word pass_on() const { return thread.obey(Order::run, {number, args}); }
};

// dispatch.cpp
Reply answer_system_call(Call& call);

// tasks.cpp
Reply clone_task(Call& call);
Reply run_program(Call& call);
Reply exit_task(Call& call);
Reply await_child(Call& call);
// Those that take or give the id of a process.
Reply pass_on_with_ids(Call& call);
Reply control_process(Call& call);

// signals.cpp
void send_signal(Simulation& simulation, Process& process, const siginfo_t& details,
                 Thread* target = nullptr);
// The real kernel may have sent it one.
void expect_signal(Simulation& simulation, Process& process);
// Empty unless a signal will interrupt the thread; otherwise whether its handler has SA_RESTART.
std::optional<bool> signal_due(Thread& thread, SignalSet mask);
Reply kill_task(Call& call);
Reply await_signal(Call& call);

// time.cpp
// `never` for a null pointer.
Time deadline_after(Thread& thread, Word timespec_at);
Time deadline_at(Thread& thread, Word timespec_at, Word clock);
void stop_alarms(Simulation& simulation, Process& process, bool real_timer_too);
Reply sleep_call(Call& call);
Reply interval_timer(Call& call);
Reply posix_timer(Call& call);
Reply make_timerfd(Call& call);

// transfers.cpp
Reply transfer(Call& call);
Reply send_file(Call& call);

// descriptors.cpp
// As Thread::block(). The call's descriptor stays open for it, whoever closes that meanwhile.
Reply sleep_on_descriptor(Call& call, const Wait& wait, const std::function<std::optional<Reply>()>& attempt);
Reply poll_descriptors(Call& call);
Reply await_epoll(Call& call);
Reply close_descriptors(Call& call);
Reply lock_file(Call& call);
Reply describe_file(Call& call);
Reply control_device(Call& call);

// paths.cpp
Reply use_path(Call& call);

// interfaces.cpp
Reply open_netlink(Call& call);
Reply control_interface(Call& call);

}  // namespace verbstorm::process
