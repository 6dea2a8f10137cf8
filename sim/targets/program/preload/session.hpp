#pragma once

#include <set>

#include "sim/core/file_journal.hpp"
#include "sim/core/thread_environment.hpp"
#include "sim/interpose/pipeline.hpp"
#include "sim/targets/program/shared/board.hpp"

namespace verbstorm::exec {

// The bench inside one process of the program. It begins at the first call into rdma-core, and is never
// destroyed, since the program's threads may be calling until the very end.
//
// With no fault the process is as it would be alone: it gains no thread, and its descriptors keep their
// numbers.
class Session final : private Journal, private interpose::Watcher {
 public:
  // `forked` says that the parent had used RDMA.
  Session(const std::filesystem::path& folder, Board& board, bool forked);

  ProcessRecord& slot() { return slot_; }
  ThreadEnvironment& environment() { return environment_; }
  [[nodiscard]] const char* maps_copy() const { return maps_copy_.c_str(); }

  // Called without the environment's lock.
  void finish(int exit_status);
  // Takes no lock at all, so it can report the death of a thread that holds it.
  void report_directly(Finding finding);

 private:
  void arm(const std::filesystem::path& folder);
  void add_fact(std::string_view key, std::string_view value);
  void note_retries(const Call& call);
  bool may_have_stalled(const Call& call);
  void publish_stalls();

  void add(const TraceLine& line) override;
  void add(const Finding& finding) override;
  void fault_fired(std::size_t fault) override;

  void calling(Op op, Label label) override;
  void returned(Op op, Label label, int error) override;
  void delivered(faults::Point point, Label label, bool ok) override;
  void checked(const Call& call) override;
  void visited(const faults::Visit& visit) override;
  void disconnects_pending(std::size_t count) override;
  void uses_device(const ibv_device& device) override;
  void fired(const faults::Fault& fault, Label label) override;
  void note_progress();

  Board& board_;
  std::size_t index_;
  ProcessRecord& slot_;
  std::filesystem::path maps_copy_;
  FileJournal file_;
  ThreadEnvironment environment_;
  Recorder recorder_{environment_, *this, true};
  interpose::Pipeline pipeline_;
  bool forked_;
  bool debugged_ = false;
  std::vector<std::size_t> fault_numbers_;  // Where each armed fault stands among those of all processes.
  std::set<std::string> devices_;
  std::vector<bool> introduced_;  // By task.
  std::string retries_on_;        // A device whose `retries_fact` is due with the next send.
  std::string stalls_;
  Duration explaining_{};  // Spent on finding those, in all.
  std::int64_t armed_cqs_ = 0;
  std::uint32_t data_calls_ = 0;
};

// Null until this process has called rdma-core.
Session* current_session();
// Null outside `verbstorm exec`.
const char* run_folder();
// Tells the launcher, which may be waiting to start a client.
void note_listening();

}  // namespace verbstorm::exec
