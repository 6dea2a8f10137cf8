#pragma once

#include <optional>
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

  // The GoogleTest fixture brings a fabric of its own. Until leave(), calls go to that, and the fixture's
  // journal and watcher hear of them too. These two are called without the lock.
  interpose::Pipeline& enter(const Provider& fabric, const checks::Options& checks, Journal& journal,
                             interpose::Watcher& outages);
  void leave();
  Recorder& recorder() { return recorder_; }

  // Called without the environment's lock.
  void finish(int exit_status);
  // Takes no lock at all, so it can report the death of a thread that holds it.
  void report_directly(Finding finding);

 private:
  void read_faults(const std::filesystem::path& folder);
  void start_pipeline(const Provider& provider, checks::Options checks);
  void note_changes();
  void note_arming(const Call& call);
  void keep_late_visits();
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
  void visited_again(const faults::Visit& visit) override;
  void events_ready(std::size_t count) override;
  void bring_about(std::size_t fault, const faults::Action& action, Label label) override;
  void disconnects_pending(std::size_t count) override;
  void uses_device(const ibv_device& device) override;
  void note_progress();

  Board& board_;
  std::size_t index_;
  ProcessRecord& slot_;
  std::filesystem::path maps_copy_;
  FileJournal file_;
  ThreadEnvironment environment_;
  Recorder recorder_{environment_, *this, true};
  std::optional<interpose::Pipeline> pipeline_;
  Journal* fixtures_journal_ = nullptr;
  interpose::Watcher* fixtures_outages_ = nullptr;
  bool forked_;
  bool debugged_ = false;
  // Those for this process, and where each stands among those of all. The fixture may arm more after them.
  std::vector<std::pair<faults::Fault, std::size_t>> faults_;
  std::vector<faults::Visit> late_visits_;  // The latest of each point, not yet in the journal.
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
// Begins it if need be. Null outside `verbstorm exec`.
Session* start_session();
// Null outside `verbstorm exec`.
const char* run_folder();
// Tells the launcher, which may be waiting to start a client.
void note_listening();

}  // namespace verbstorm::exec
