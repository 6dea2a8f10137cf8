// The beginning and the end of each thread and process.

#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "sim/core/failure.hpp"
#include "sim/core/invariant.hpp"
#include "sim/host/system.hpp"
#include "sim/process/kernel/calls.hpp"
#include "sim/process/kernel/files.hpp"
#include "sim/process/kernel/futexes.hpp"
#include "sim/process/rdma/verbs.hpp"

namespace verbstorm::process {
namespace {

void count_siblings(Process& process) {
  for (Thread* thread : process.threads) thread->mailbox.has_siblings = process.threads.size() > 1;
}

// The supervisor's own children, which include every orphan.
void reap_orphans(Simulation& simulation) {
  for (Process& process : simulation.processes) {
    int status = 0;
    if (!process.dead || process.parent != nullptr || process.wait_status || process.real_id == 0 ||
        ::waitpid(process.real_id, &status, WNOHANG | __WALL) <= 0) {
      continue;
    }
    process.wait_status = status;
    simulation.settings.on_reaped(process);
  }
}

}  // namespace

Process& Simulation::add_process(Process* parent) {
  Process& process = processes.emplace_back();
  process.id = ++last_id_;
  process.parent = parent;
  return process;
}

Thread& Simulation::add_thread(Process& process) {
  if (free_mailboxes_.empty() && used_mailboxes_ == Shared::capacity)
    throw RigBroke("the simulator has room for 4096 threads at a time, and the program wants more");
  if (free_mailboxes_.empty()) free_mailboxes_.push_back(used_mailboxes_++);
  shared.newcomer = free_mailboxes_.back();
  free_mailboxes_.pop_back();
  Mailbox& mailbox = *new (&shared.mailboxes.at(shared.newcomer)) Mailbox{};
  Thread& thread =
      threads.emplace_back(*this, process, mailbox, process.threads.empty() ? process.id : ++last_id_);
  mailbox.turn = Mailbox::threads_turn;
  mailbox.pid = process.id;
  mailbox.tid = thread.id;
  process.threads.push_back(&thread);
  count_siblings(process);
  return thread;
}

void Simulation::welcome(Thread& thread) try {
  Process& process = thread.process;
  if (!process.pidfd) {
    process.pidfd = host::Descriptor(
        host::checked(static_cast<int>(::syscall(SYS_pidfd_open, process.real_id, 0)), "watch a process"));
  }
  thread.await_turn();
  invariant(thread.mailbox.request == Request::hello, "a new thread says hello first");
  thread.task = scheduler().spawn("thread", [&thread] { serve(thread); });
} catch (const Gone&) {  // NOLINT(bugprone-empty-catch): the loader has given up, and the process is buried.
}

void Simulation::end_thread(Thread& thread) {
  thread.gone = true;
  std::erase(thread.process.threads, &thread);
  count_siblings(thread.process);
  free_mailboxes_.push_back(static_cast<std::uint32_t>(&thread.mailbox - shared.mailboxes.data()));
  if (thread.task != 0) scheduler().wake(thread.task);
}

void Simulation::bury(Process& process) {
  if (std::exchange(process.dead, true)) return;
  for (pollfd end{process.pidfd.get(), POLLIN, 0}; ::poll(&end, 1, -1) < 0;) continue;
  // The pidfd is ready a moment before the parent has its SIGCHLD. This waits for the lock over both.
  siginfo_t unused{};
  ::waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT);
  process.pidfd = {};
  while (!process.threads.empty()) end_thread(*process.threads.back());
  stop_alarms(*this, process, true);
  for (Process& child : processes) {
    if (child.parent != &process) continue;
    child.parent = nullptr;
    if (child.death_signal != 0) send_signal(*this, child, {.si_signo = child.death_signal});
  }
  reap_orphans(*this);
  if (process.parent != nullptr) expect_signal(*this, *process.parent);
  for (WaitQueue* queue : {&process.changed, &onlookers, &pollers}) scheduler().wake_all(*queue);
  futexes->wake_others(process);
  note_activity();
  files->drain_streams();
  files->release_closed();
  verbs->release(process);
}

}  // namespace verbstorm::process
