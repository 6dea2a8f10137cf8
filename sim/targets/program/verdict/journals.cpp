#include "sim/targets/program/verdict/journals.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "sim/core/fatal_signal.hpp"
#include "sim/core/file_frames.hpp"
#include "sim/core/file_journal.hpp"
#include "sim/core/files.hpp"
#include "sim/core/units.hpp"
#include "sim/host/system.hpp"
#include "sim/net/devices.hpp"
#include "sim/targets/program/verdict/leftovers.hpp"

namespace verbstorm::exec {
namespace {

using run::Outcome;
using run::Process;

std::string backend_of(const std::set<std::string>& devices) {
  std::set<std::string> drivers;
  for (const std::string& device : devices) {
    const std::string driver = host::driver_of(device);
    drivers.insert(driver.empty() ? "hardware" : driver);
  }
  return drivers.empty() ? "none" : fmt::format("{}", fmt::join(drivers, "+"));
}

std::vector<SignalRecord> read_signals(const RunFolder& folder) {
  std::ifstream file(folder.path() / signals_name, std::ios::binary);
  std::vector<SignalRecord> records;
  for (SignalRecord record{};
       file.read(reinterpret_cast<char*>(&record), sizeof record) && record.signal != 0;)
    records.push_back(record);
  return records;
}

// The signal that the process died of, unless the test itself sent it that; or 0.
int unsent_death(const std::vector<SignalRecord>& records, const ProcessRecord& slot) {
  const pid_t process = slot.pid;
  const auto death = std::ranges::find_if(records, [&](const SignalRecord& record) {
    return record.sender == 0 &&
           (record.target == process || (record.target == -slot.parent && !slot.exiting));
  });
  if (death == records.end()) return 0;
  const auto sent_it = [&](const SignalRecord& record) {
    return record.sender != 0 && record.signal == death->signal &&
           (record.target == process || record.target == 0);
  };
  return std::ranges::any_of(records, sent_it) ? 0 : death->signal;
}

// Joins the processes' journals into one result.
class Collector {
 public:
  Collector(const Launch& launch, const RunFolder& folder, const Ending& ending, Detail detail)
      : launch_(launch), folder_(folder), ending_(ending), detail_(detail) {
    outcome_.fired.resize(launch.faults.size());
  }

  Outcome collect() {
    const auto slots = folder_.slots();
    for (std::size_t index = 0; index < slots.size(); ++index) read_process(slots[index], index);
    put_in_order();
    RunResult& result = outcome_.result;
    result.backend = launch_.simulated() ? std::string(name(Backend::sim)) : backend_of(devices_);
    result.kernel = host::kernel_release();
    result.device = fmt::format("{}", fmt::join(devices_, ","));
    result.seconds = std::chrono::duration<double>(ending_.time).count();
    outcome_.longest_quiet = ending_.longest_quiet;
    return std::move(outcome_);
  }

 private:
  void read_process(const ProcessRecord& slot, std::size_t index) {
    JournalContents journal = folder_.journal_of(slot);
    Process& process = outcome_.processes.emplace_back(Process{slot.name()});
    if (slot.exiting) process.exit_status = slot.exit_status;
    process.aimed_at = slot.aimed_at;
    if (launch_.visits_per_point > 0) process.leftovers = describe_leftovers(slot, journal, ending_);
    for (const auto& [key, value] : journal.facts) {
      if (key == device_fact) devices_.insert(value);
      if (key == visit_fact) process.visits.push_back(from_bytes<faults::Visit>(value));
    }
    for (const std::size_t fault : journal.faults_fired) outcome_.fired.at(fault) = true;
    outcome_.result.faults_fired += journal.faults_fired.size();

    add_pauses(slot, journal);
    apply_revisions(journal.findings);
    for (Finding& finding : journal.findings) {
      if (detail_ == Detail::errors && (finding.severity != Severity::error || !slot.aimed_at)) continue;
      for (TitledStack& stack : finding.stacks) stack.frames = symbolise_from_files(stack.frames);
    }
    if (std::optional<Finding> last = how_it_ended(slot, index, journal)) {
      if (last->kind == "leak")
        std::erase_if(journal.findings, [](const Finding& each) { return each.kind == "leak"; });
      if (last->task != 0) last->task_name = task_name(journal, last->task);
      journal.findings.push_back(std::move(*last));
    }
    for (Finding& finding : journal.findings) {
      finding.process = process.name;
      if (!slot.aimed_at) finding.severity = Severity::warning;
      outcome_.result.findings.push_back(std::move(finding));
    }
    for (TraceLine& line : journal.trace) {
      line.process = process.name;
      outcome_.result.trace.push_back(std::move(line));
    }
  }

  void add_pauses(const ProcessRecord& slot, const JournalContents& journal) {
    for (const Ending::Pause& pause : ending_.pauses) {
      if (pause.process != slot.pid) continue;
      const TaskId task = task_of(pause.thread, journal);
      pauses_.push_back(
          {.kind = TraceKind::fault,
           .text = pause.place.empty() ? "in a library" : "at " + pause.place,
           .remark = fmt::format("paused for {:.6g} s", std::chrono::duration<double>(pause.length).count()),
           .time = pause.start,
           .task = task,
           .task_name = task != 0 ? task_name(journal, task) : "another thread",
           .process = slot.name()});
    }
  }

  std::optional<Finding> how_it_ended(const ProcessRecord& slot, std::size_t index,
                                      const JournalContents& journal) const {
    if (const auto hung = std::ranges::find(ending_.hung, &slot, &Hung::slot); hung != ending_.hung.end()) {
      Finding finding = explain_hang(*hung, journal, launch_.simulated() ? launch_.profile : "");
      finding.time = ending_.time;
      weigh_hang(finding, *hung);
      return finding;
    }
    Finding crash{.kind = "crash", .time = journal.trace.empty() ? Time{} : journal.trace.back().time};
    const int signal = unsent_death(signals_, slot);
    const bool despite_handler = slot.handled_signal != 0 && std::ranges::count(fatal_signals, signal) != 0;
    if (slot.fatal_signal != 0 || despite_handler) {
      const int first = slot.fatal_signal != 0 ? slot.fatal_signal : slot.handled_signal;
      crash.message = fmt::format("{} {}", slot.name(), describe_crash(first, slot.null_access));
      if (!slot.crash_described && !despite_handler) return crash;
      crash.task = slot.crashed_task;
      crash.stacks = {
          {"crashed at", symbolise_from_maps(maps_file(folder_.path(), index), slot.crash_stack)}};
      return crash;
    }
    if (slot.crashed_by_fault || has_kind(journal.findings, "memory-error")) return std::nullopt;
    if (signal == 0) {
      const bool signalled = std::ranges::any_of(signals_, [&](const SignalRecord& record) {
        return record.sender != 0 && (record.target == slot.pid || record.target == 0);
      });
      return find_error_path_leak(launch_, folder_.board(), slot, journal, ending_, signalled);
    }
    crash.message = fmt::format("{} was killed by {}, which no other process of the test sent it",
                                slot.name(), signal_name(signal));
    return crash;
  }

  // When one process hangs, its peers wait too. The error is the one that is stuck, or else that has
  // work waiting, or else that a fault harmed.
  void weigh_hang(Finding& finding, const Hung& hung) const {
    const auto guilt = [](const Hung& each) {
      return std::tuple{each.stuck, each.idleness.lost_wakeup, each.idleness.has_work,
                        each.slot->harmed.load()};
    };
    if (std::ranges::any_of(ending_.hung, [&](const Hung& other) { return guilt(other) > guilt(hung); })) {
      finding.kind = "left-waiting";
      finding.severity = Severity::warning;
    } else if (ending_.how == Ending::How::endless) {
      finding.details.insert(finding.details.begin(), finding.message);
      finding.message =
          fmt::format("{} is still at work, far longer than in the clean run", hung.slot->name());
    }
  }

  void put_in_order() {
    RunResult& result = outcome_.result;
    std::ranges::stable_sort(result.trace, {}, &TraceLine::time);
    result.trace_hash = ending_.digest;
    for (const TraceLine& line : result.trace) {
      result.trace_hash =
          mix(result.trace_hash, std::hash<std::string>{}(line.process + line.text + line.remark));
    }
    std::ranges::move(pauses_, std::back_inserter(result.trace));
    std::ranges::stable_sort(result.trace, {}, &TraceLine::time);
    std::ranges::stable_sort(result.findings, {}, &Finding::time);
    for (Finding& finding : result.findings) {
      const auto after = std::ranges::upper_bound(result.trace, finding.time, {}, &TraceLine::time);
      finding.trace_position = static_cast<std::size_t>(after - result.trace.begin());
    }
  }

  const Launch& launch_;
  const RunFolder& folder_;
  const Ending& ending_;
  Detail detail_;
  std::vector<TraceLine> pauses_;
  std::vector<SignalRecord> signals_ = read_signals(folder_);
  Outcome outcome_;
  std::set<std::string> devices_;
};

}  // namespace

bool has_kind(const std::vector<Finding>& findings, std::string_view kind) {
  return std::ranges::find(findings, kind, &Finding::kind) != findings.end();
}

Outcome join_journals(const Launch& launch, const RunFolder& folder, const Ending& ending, Detail detail) {
  return Collector(launch, folder, ending, detail).collect();
}

}  // namespace verbstorm::exec
