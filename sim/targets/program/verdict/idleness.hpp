#pragma once

#include <functional>

#include "sim/core/file_journal.hpp"
#include "sim/process/protocol.hpp"
#include "sim/targets/program/shared/board.hpp"

// What a process that gets no further is asleep on, and what work is waiting for it meanwhile.
namespace verbstorm::exec {

struct CqContents {
  std::size_t completions = 0;
  std::size_t from_peer = 0;  // Receives, and errors.
  bool solicited_only = false;
};

// What can be seen of it from outside.
struct View {
  pid_t real_id = 0;
  std::vector<std::pair<pid_t, process::SystemCall>> calls;  // By thread, as the program knows it.
  std::function<bool(int descriptor)> is_readable;
  std::function<std::optional<CqContents>(std::uint64_t address)> look_into_cq;  // Only the simulator can.
};
// The process must not be stopped.
View view_real_process(pid_t process);

struct Idleness {
  std::vector<std::string> lines;   // The likeliest cause first.
  std::vector<std::string> asides;  // Of threads whose sleep has nothing to do with RDMA.
  bool has_work = false;
  // It sleeps until a CQ has something from the peer, and one has, and nothing will wake it.
  bool lost_wakeup = false;
  bool only_listens = false;  // It has no QP, and waits for a CM event.
};

Idleness study_idleness(const ProcessRecord& slot, const JournalContents& journal, const View& view);

}  // namespace verbstorm::exec
