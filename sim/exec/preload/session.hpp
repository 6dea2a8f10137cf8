#pragma once

#include <map>
#include <set>

#include "sim/core/file_journal.hpp"
#include "sim/core/thread_environment.hpp"
#include "sim/exec/shared/board.hpp"
#include "sim/interpose/pipeline.hpp"

namespace verbstorm::exec {

// The bench inside one process of the program. It begins at the first call into rdma-core, and is never
// destroyed, since the program's threads may be calling until the very end.
class Session final : private Journal, private interpose::Watcher {
 public:
  // `forked` says that the parent had used RDMA.
  Session(const std::filesystem::path& folder, bool forked);

  Board& board() { return board_; }
  Slot& slot() { return slot_; }
  ThreadEnvironment& environment() { return environment_; }

  // These are called without the environment's lock.
  void finish(int exit_status);
  // Tells the launcher of new visits, and whether the process is getting anywhere.
  void publish();
  // Takes no lock at all, so it can report the death of a thread that holds it.
  void report_directly(Finding finding);

  // With the lock: a line for each thread that waits in the bench or the provider, the likely cause first.
  std::vector<std::string> describe_hang();

 private:
  struct OpenCall {
    Op op{};
    Time since{};
  };

  void arm(const std::filesystem::path& folder);
  void publish_visits();
  bool waits_for_ack_in_vain();

  void add(const TraceLine& line) override;
  void add(const Finding& finding) override;
  void fault_fired(std::size_t fault) override;

  void calling(Op op, Label label) override;
  void returned(Op op, Label label, int error) override;
  void delivered(faults::Point point, Label label, bool ok) override;
  void uses_device(const ibv_device& device) override;
  void fired(const faults::Fault& fault, Label label) override;
  void note_progress();

  Board& board_;
  std::size_t index_;
  Slot& slot_;
  FileJournal file_;
  ThreadEnvironment environment_;
  Recorder recorder_{environment_, *this, true};
  interpose::Pipeline pipeline_;
  bool forked_;
  std::vector<std::size_t> fault_numbers_;  // Where each armed fault stands among those of all processes.
  std::map<TaskId, OpenCall> waiting_calls_;
  std::set<std::string> devices_;
  std::mutex publishing_;
  std::size_t visits_published_ = 0;
  Duration injected_delay_{};
};

// Null until this process has called rdma-core.
Session* current_session();

}  // namespace verbstorm::exec
