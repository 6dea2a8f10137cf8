#include "sim/targets/program/verdict/hang.hpp"
#include "sim/core/thread_environment.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <ranges>
#include <sstream>
#include <thread>

#include "sim/core/file_frames.hpp"
#include "sim/host/system.hpp"
#include "sim/net/devices.hpp"

namespace verbstorm::exec {
namespace {

using namespace std::chrono_literals;

// A thread that sleeps in the kernel and cannot be interrupted never does, and to trace it would block.
bool comes_to_a_stop(const std::filesystem::path& thread, std::chrono::steady_clock::time_point deadline) {
  for (;; std::this_thread::sleep_for(1ms)) {
    const std::string status = host::read_setting(thread / "status");
    if (status.find("\nState:\tT") != std::string::npos) return true;
    const bool gone = status.empty() || status.find("\nState:\tZ") != std::string::npos;
    if (gone || std::chrono::steady_clock::now() > deadline) return false;
  }
}

std::vector<std::string> waits_of(const Hung& process, const JournalContents& journal) {
  std::vector<std::string> lines;
  const auto facts = journal.facts | std::views::reverse;
  const auto stalls = std::ranges::find_if(facts, [](const auto& fact) { return fact.first == stalls_fact; });
  std::istringstream text(stalls != facts.end() ? stalls->second : "");
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  const auto& idle = process.idleness;
  if (idle.has_work) lines.insert(lines.end(), idle.lines.begin(), idle.lines.end());
  for (const WaitingCall& call : process.slot->waiting) {
    if (call.task == 0) continue;
    lines.push_back(fmt::format("\"{}\" has been in {} since {:.3f} s", task_name(journal, call.task),
                                name(call.op), std::chrono::duration<double>(call.since.load()).count()));
  }
  if (!idle.has_work) lines.insert(lines.end(), idle.lines.begin(), idle.lines.end());
  return lines;
}

// The kernel's rxe_comp.c does not count down a retry_cnt of 7, though the standard says so only of
// rnr_retry.
bool retries_for_ever(const JournalContents& journal, const std::string& profile) {
  return std::ranges::any_of(journal.facts, [&](const auto& fact) {
    return fact.first == retries_fact && (profile.empty() ? host::driver_of(fact.second) : profile) == "rxe";
  });
}

}  // namespace

void stop_and_look(std::span<Hung> processes) {
  for (const Hung& process : processes) ::kill(process.slot->pid, SIGSTOP);
  for (Hung& process : processes) {
    const auto deadline = std::chrono::steady_clock::now() + 5s;
    const std::filesystem::path own = fmt::format("/proc/{}", process.slot->pid.load());
    for (const std::string& id : host::names_in(own / "task")) {
      if (!comes_to_a_stop(own / "task" / id, deadline)) continue;
      Hung::Thread thread{std::stoi(id), host::read_setting(own / "task" / id / "comm")};
      if (thread.name == host::read_setting(own / "comm")) thread.name.clear();
      process.threads.push_back(std::move(thread));
    }
    for (Hung::Thread& thread : process.threads)
      thread.frames =
          symbolise_from_maps(fmt::format("/proc/{}/maps", thread.id), stack_of_thread(thread.id));
  }
}

Finding explain_hang(const Hung& process, const JournalContents& journal, const std::string& profile) {
  Finding finding{.kind = "hang", .details = waits_of(process, journal)};
  if (finding.details.empty()) {
    finding.message = process.slot->name() + " gets no further, and is not waiting in rdma-core";
  } else {
    finding.message = fmt::format("{} gets no further: {}", process.slot->name(), finding.details.front());
    finding.details.erase(finding.details.begin());
  }
  finding.details.insert(finding.details.end(), process.idleness.asides.begin(),
                         process.idleness.asides.end());
  if (!process.stuck && !process.idleness.has_work && process.slot->send_pending &&
      retries_for_ever(journal, profile)) {
    finding.details.insert(
        finding.details.begin(),
        "It sends with retry_count = 7, with which rxe retries for ever: a send to a peer that "
        "has gone, such as a keep-alive, never fails there. Use 6 or less.");
  }
  // A library's own threads come last, and those that never used RDMA before them.
  std::vector<Hung::Thread> threads = process.threads;
  std::ranges::stable_sort(threads, {}, [&](const Hung::Thread& thread) {
    return std::pair(culprit(thread.frames) == nullptr, task_of(thread.id, journal) == 0);
  });
  for (const Hung::Thread& thread : threads) {
    if (thread.frames.empty() || thread.name == ThreadEnvironment::timer_thread_name) continue;
    const TaskId task = task_of(thread.id, journal);
    const std::string who = task != 0             ? fmt::format("\"{}\"", task_name(journal, task))
                            : thread.name.empty() ? "a thread that made no RDMA call"
                                                  : fmt::format("\"{}\"", thread.name);
    const bool blamed = finding.message.find(": " + who) != std::string::npos;
    finding.stacks.insert(blamed ? finding.stacks.begin() : finding.stacks.end(),
                          {who + " stands at", thread.frames});
    if (blamed) finding.task = task;
  }
  return finding;
}

TaskId task_of(pid_t thread, const JournalContents& journal) {
  for (const auto& [key, value] : journal.facts | std::views::reverse) {
    if (key == thread_fact && from_bytes<ThreadFact>(value).thread == thread)
      return from_bytes<ThreadFact>(value).task;
  }
  return 0;
}

std::string task_name(const JournalContents& journal, TaskId task) {
  const auto lines = journal.trace | std::views::reverse;
  const auto last = std::ranges::find(lines, task, &TraceLine::task);
  return last != lines.end() ? last->task_name : fmt::format("thread {}", task);
}

}  // namespace verbstorm::exec
