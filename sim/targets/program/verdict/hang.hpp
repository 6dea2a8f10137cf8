#pragma once

#include <span>
#include <string>
#include <vector>

#include "sim/core/file_journal.hpp"
#include "sim/targets/program/verdict/idleness.hpp"

// Explains a hang from outside, with no help from the process: it may have no thread left that could give
// any.
namespace verbstorm::exec {

struct Hung {
  const ProcessRecord* slot = nullptr;
  bool stuck = false;  // In a destroy whose ack is not coming.

  struct Thread {
    pid_t id = 0;
    std::string name;           // Empty unless it was given one.
    std::vector<Frame> frames;  // Empty where tracing is forbidden.
  };
  std::vector<Thread> threads;
  Idleness idleness;
};

// Stops the processes for good, and fills in their threads.
void stop_and_look(std::span<Hung> processes);

// Who waits for what, the likely cause first, and where each thread stands. `profile` is empty on real
// devices.
Finding explain_hang(const Hung& process, const JournalContents& journal, const std::string& profile);

// 0 if it never called rdma-core.
TaskId task_of(pid_t thread, const JournalContents& journal);

// As the trace last called it.
std::string task_name(const JournalContents& journal, TaskId task);

}  // namespace verbstorm::exec
