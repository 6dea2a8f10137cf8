#include "sim/targets/program/supervise.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "sim/host/system.hpp"
#include "sim/targets/program/outages.hpp"

namespace verbstorm::exec {
namespace {

using namespace std::chrono_literals;
using How = Ending::How;

constexpr Duration tick = 100ms;
constexpr Duration between_searches = 500ms;
// For a process that is exiting or has crashed, on a machine that may be overloaded.
constexpr Duration time_to_report = 30s;
constexpr Duration patience_for_an_ack = 5s;

class Supervisor {
 public:
  Supervisor(const Launch& launch, const RunFolder& folder, RealOutages* outages)
      : launch_(launch),
        outages_(outages),
        patience_(launch.patience),
        folder_(folder),
        board_(folder.board()),
        tree_(launch, folder),
        has_server_(!launch.server.empty()) {
    ending_.never_listened = has_server_;
  }

  Ending run() {
    while (!tree_.await_end(outages_ != nullptr ? tick / 10 : tick)) {
      if (outages_ != nullptr) outages_->serve(launch_, folder_);
      notice_progress();
      start_client_if_due();
      if (const auto how = reason_to_stop()) {
        if (*how == How::finished && has_server_ && stop_server()) continue;
        stop(*how);
        break;
      }
    }
    if (ending_.how == How::finished) notice_progress();
    if (board_.program_ended && ending_.how == How::finished) ending_.wait_status = board_.wait_status;
    if (!server_stopped_) note_server_status();
    ending_.time = board_.now();
    return ending_;
  }

 private:
  // A server may listen in several places, so it gets a moment to settle.
  void start_client_if_due() {
    if (!ending_.never_listened || !std::filesystem::exists(folder_.path() / listening_name)) return;
    const Time now = board_.now();
    listened_ = std::min(listened_, now);
    if (now - std::max(listened_, last_progress_) < tick / 2 && now - listened_ < 10 * tick) return;
    ending_.never_listened = false;
    last_progress_ = now;
    tree_.start_client();
  }

  void note_server_status() {
    if (board_.server_ended) ending_.server_status = board_.server_status;
  }

  // False if it has been asked before.
  bool stop_server() {
    if (std::exchange(server_stopped_, true)) return false;
    note_server_status();
    for (const pid_t member : tree_.members()) {
      record_signal(folder_.path().c_str(), {::getpid(), member, SIGTERM});
      ending_.stopped.push_back(member);
      ::kill(member, SIGTERM);
    }
    program_ended_ = last_progress_ = board_.now();
    return true;
  }

  template <typename Wanted>
  [[nodiscard]] bool any_running(Wanted wanted) const {
    return std::ranges::any_of(
        folder_.slots(), [&](const ProcessRecord& slot) { return wanted(slot) && is_running(slot.pid); });
  }

  void notice_progress() {
    const Time now = board_.now();
    std::uint64_t progress = board_.program_ended ? 1 : 0;
    for (const ProcessRecord& slot : folder_.slots()) progress += 1 + slot.progress + (slot.exiting ? 1 : 0);
    if (any_running([](const ProcessRecord& slot) { return slot.delaying.load(); }))
      last_delay_ = last_progress_ = now;
    ending_.longest_quiet = std::max(ending_.longest_quiet, now - last_progress_);
    if (std::exchange(progress_, progress) != progress) last_progress_ = now;
    if (board_.program_ended) program_ended_ = std::min(program_ended_, now);
  }

  std::optional<How> reason_to_stop() {
    const Time now = board_.now();
    const Duration quiet = now - last_progress_;
    if (now - last_search_ >= between_searches && find_escapee()) return How::escaped;
    const auto writing_report = [](const ProcessRecord& slot) {
      return slot.exiting || slot.fatal_signal != 0 || slot.in_sanitizer_report;
    };
    if (quiet < time_to_report && any_running(writing_report)) return std::nullopt;
    if (any_running([&](const ProcessRecord& slot) { return is_stuck(slot); })) return How::hung;
    if (board_.program_ended) {
      const bool overstayed = now - program_ended_ > 5 * patience_.left_behind;
      if ((quiet > patience_.left_behind || overstayed) && !awaits_ack(quiet)) return How::finished;
      return std::nullopt;
    }
    if (quiet > std::min(patience_.peer_gone, patience_.quiet) && harmed_have_ended() && !awaits_ack(quiet)) {
      return How::peer_gone;
    }
    if (quiet > patience_.quiet && may_wait_for_ever(launch_, board_)) return How::peer_gone;
    if (quiet > patience_.quiet && quiet < longest_disconnect && waits_only_for_the_kernel()) {
      if (any_running([](const ProcessRecord& slot) { return slot.harmed.load(); })) dismiss_peers();
      return std::nullopt;
    }
    if (quiet > patience_.quiet && !harmed_have_ended()) return How::hung;
    if (now > patience_.total) return How::endless;
    return std::nullopt;
  }

  // A wait for the end of a disconnect is no hang, unless it is for a process that a fault has stopped.
  [[nodiscard]] bool waits_only_for_the_kernel() const {
    return any_running([](const ProcessRecord& slot) { return slot.awaits_disconnect(); }) &&
           !any_running([](const ProcessRecord& slot) { return slot.harmed && !slot.awaits_disconnect(); });
  }

  // Their kernel then answers for them, which saves waiting for the timeout.
  void dismiss_peers() {
    for (const ProcessRecord& slot : folder_.slots()) {
      if (slot.harmed || !is_running(slot.pid) || std::ranges::count(ending_.dismissed, slot.name()) != 0)
        continue;
      ending_.dismissed.push_back(slot.name());
      record_signal(folder_.path().c_str(), {::getpid(), slot.pid, SIGKILL});
      ::kill(slot.pid, SIGKILL);
      last_progress_ = board_.now();
      patience_.total = std::max(patience_.total, last_progress_ + 2 * patience_.quiet);
    }
  }

  // It has waited for an ack for so long that none is coming.
  [[nodiscard]] bool is_stuck(const ProcessRecord& slot) const {
    return slot.stalled &&
           board_.now() - patience_for_an_ack > std::max(slot.destroying_since(), last_delay_);
  }

  // Such a process is given the time to find out whether it is stuck.
  [[nodiscard]] bool awaits_ack(Duration quiet) const {
    return quiet < time_to_report &&
           any_running([](const ProcessRecord& slot) { return slot.destroying_since() != never; });
  }

  [[nodiscard]] bool harmed_have_ended() const {
    const auto harmed = [](const ProcessRecord& slot) { return slot.harmed.load(); };
    return std::ranges::any_of(folder_.slots(), harmed) && !any_running(harmed);
  }

  bool find_escapee() {
    last_search_ = board_.now();
    for (const pid_t member : tree_.members()) {
      const auto is_it = [&](const ProcessRecord& slot) { return slot.pid == member; };
      if (std::ranges::any_of(folder_.slots(), is_it) || !escapes_interception(member)) continue;
      ending_.remaining = {host::read_setting(fmt::format("/proc/{}/comm", member))};
      return true;
    }
    return false;
  }

  void stop(How how) {
    ending_.how = how;
    // Whatever dies from here on, the bench has killed.
    record_signal(folder_.path().c_str(), end_of_run);
    if (how == How::escaped) return;
    for (const ProcessRecord& slot : folder_.slots()) {
      if (!is_running(slot.pid)) continue;
      ending_.remaining.push_back(slot.name());
      if (how == How::finished) continue;
      ending_.hung.push_back({&slot,
                              is_stuck(slot),
                              {},
                              study_idleness(slot, folder_.journal_of(slot), view_real_process(slot.pid))});
    }
    if (how != How::finished && !has_hung(launch_, folder_, ending_.hung, how == How::peer_gone)) {
      ending_.how = How::peer_gone;
      ending_.hung.clear();
    }
    stop_and_look(ending_.hung);
  }

  const Launch& launch_;
  RealOutages* outages_;
  Patience patience_;
  const RunFolder& folder_;
  Board& board_;
  ProcessTree tree_;
  bool has_server_;
  bool server_stopped_ = false;
  Time listened_ = never;
  Ending ending_;
  std::uint64_t progress_ = 0;
  Time last_progress_{};
  Time last_delay_{};
  Time last_search_{};
  Time program_ended_ = never;
};

}  // namespace

Ending supervise(const Launch& launch, const RunFolder& folder, RealOutages* outages) {
  return Supervisor(launch, folder, outages).run();
}

bool may_wait_for_ever(const Launch& launch, const Board& board) {
  return launch.silence_excused && (board.final_harm || (board.silent_harm && !launch.must_recover));
}

bool has_hung(const Launch& launch, const RunFolder& folder, std::span<const Hung> left, bool peer_has_gone) {
  if (std::ranges::any_of(left, [](const Hung& each) { return each.stuck || each.idleness.lost_wakeup; }))
    return true;
  if (peer_has_gone || may_wait_for_ever(launch, folder.board())) return false;
  if (folder.board().first_harm.load() == Time{}) return true;
  // Where one process is both ends, one of them may have given up.
  if (launch.silence_excused && !launch.must_recover && folder.slots().size() == 1 && left.size() == 1 &&
      left.front().slot->listens)
    return left.front().slot->stalled;
  if (left.size() == folder.slots().size()) return true;
  // A server has dealt with its fault, and its client has given up.
  if (!left.empty() && std::ranges::all_of(left, [](const Hung& each) { return each.idleness.only_listens; }))
    return false;
  const auto is_harmed = [](const Hung& each) { return each.slot->harmed.load(); };
  return !launch.silence_excused || std::ranges::count_if(left, is_harmed) ==
                                        std::ranges::count_if(folder.slots(), [](const ProcessRecord& slot) {
                                          return slot.harmed.load();
                                        });
}

}  // namespace verbstorm::exec
