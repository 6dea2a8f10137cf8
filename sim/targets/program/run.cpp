#include "sim/targets/program/run.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <set>

#include "sim/core/fatal_signal.hpp"
#include "sim/core/file_frames.hpp"
#include "sim/core/file_journal.hpp"
#include "sim/core/files.hpp"
#include "sim/core/units.hpp"
#include "sim/faults/names.hpp"
#include "sim/host/system.hpp"
#include "sim/net/devices.hpp"
#include "sim/targets/program/supervise.hpp"

namespace verbstorm::exec {
namespace {

using How = Ending::How;
using run::Outcome;
using run::Process;

std::vector<std::string> last_lines(const std::filesystem::path& path) {
  constexpr std::streamoff most_bytes = 4096;
  constexpr std::size_t most_lines = 6;
  std::ifstream file(path, std::ios::ate);
  file.seekg(std::max<std::streamoff>(0, file.tellg() - most_bytes));
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) {
    if (!line.empty()) lines.push_back("output: " + line);
    if (lines.size() > most_lines) lines.erase(lines.begin());
  }
  return lines;
}

std::string backend_of(const std::set<std::string>& devices) {
  std::set<std::string> drivers;
  for (const std::string& device : devices) {
    const std::string driver = host::driver_of(device);
    drivers.insert(driver.empty() ? "hardware" : driver);
  }
  return drivers.empty() ? "none" : fmt::format("{}", fmt::join(drivers, "+"));
}

bool has_kind(const std::vector<Finding>& findings, std::string_view kind) {
  return std::ranges::find(findings, kind, &Finding::kind) != findings.end();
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
  Collector(const Launch& launch, const RunFolder& folder, const Ending& ending)
      : launch_(launch), folder_(folder), ending_(ending) {
    outcome_.fired.resize(launch.faults.size());
  }

  Outcome collect() {
    const auto slots = folder_.slots();
    for (std::size_t index = 0; index < slots.size(); ++index) read_process(slots[index], index);
    put_in_order();
    RunResult& result = outcome_.result;
    result.backend = backend_of(devices_);
    result.kernel = host::kernel_release();
    result.device = fmt::format("{}", fmt::join(devices_, ","));
    result.seconds = std::chrono::duration<double>(folder_.board().now()).count();
    outcome_.longest_quiet = ending_.longest_quiet;
    return std::move(outcome_);
  }

 private:
  void read_process(const ProcessRecord& slot, std::size_t index) {
    const std::filesystem::path file = journal_file(folder_.path(), index);
    JournalContents journal = read_journal(std::filesystem::exists(file) ? read_file(file) : "");
    Process& process = outcome_.processes.emplace_back(Process{slot.name()});
    if (slot.exiting) process.exit_status = slot.exit_status;
    for (const auto& [key, value] : journal.facts) {
      if (key == device_fact) devices_.insert(value);
      if (key == visit_fact) process.visits.push_back(from_bytes<faults::Visit>(value));
    }
    for (const std::size_t fault : journal.faults_fired) outcome_.fired.at(fault) = true;
    outcome_.result.faults_fired += journal.faults_fired.size();

    apply_revisions(journal.findings);
    for (Finding& finding : journal.findings) {
      for (TitledStack& stack : finding.stacks) stack.frames = symbolise_from_files(stack.frames);
    }
    if (std::optional<Finding> last = how_it_ended(slot, index, journal)) {
      if (last->task != 0) last->task_name = task_name(journal, last->task);
      journal.findings.push_back(std::move(*last));
    }
    for (Finding& finding : journal.findings) {
      finding.process = process.name;
      outcome_.result.findings.push_back(std::move(finding));
    }
    for (TraceLine& line : journal.trace) {
      line.process = process.name;
      outcome_.result.trace.push_back(std::move(line));
    }
  }

  std::optional<Finding> how_it_ended(const ProcessRecord& slot, std::size_t index,
                                      const JournalContents& journal) const {
    if (const auto hung = std::ranges::find(ending_.hung, &slot, &Hung::slot); hung != ending_.hung.end()) {
      Finding finding = explain_hang(*hung, journal);
      finding.time = ended_at_;
      weigh_hang(finding, *hung);
      return finding;
    }
    Finding crash{.kind = "crash", .time = journal.trace.empty() ? Time{} : journal.trace.back().time};
    if (slot.fatal_signal != 0) {
      crash.message = fmt::format("{} {}", slot.name(), describe_crash(slot.fatal_signal, slot.null_access));
      if (!slot.crash_described) return crash;
      crash.task = slot.crashed_task;
      crash.stacks = {
          {"crashed at", symbolise_from_maps(maps_file(folder_.path(), index), slot.crash_stack)}};
      return crash;
    }
    const int signal = unsent_death(signals_, slot);
    if (signal == 0 || has_kind(journal.findings, "memory-error")) return std::nullopt;
    crash.message = fmt::format("{} was killed by {}, which no other process of the test sent it",
                                slot.name(), signal_name(signal));
    return crash;
  }

  // When one process hangs, its peers wait too. The error is the one that is stuck, or that a fault harmed.
  void weigh_hang(Finding& finding, const Hung& hung) const {
    const auto guilt = [](const Hung& each) { return each.stuck ? 2 : each.slot->harmed ? 1 : 0; };
    if (std::ranges::any_of(ending_.hung, [&](const Hung& other) { return guilt(other) > guilt(hung); })) {
      finding.kind = "left-waiting";
      finding.severity = Severity::warning;
    } else if (ending_.how == How::endless) {
      finding.details.insert(finding.details.begin(), finding.message);
      finding.message = fmt::format("{} is still at work after {}", hung.slot->name(),
                                    format_duration(launch_.patience.total));
    }
  }

  void put_in_order() {
    RunResult& result = outcome_.result;
    std::ranges::stable_sort(result.trace, {}, &TraceLine::time);
    std::ranges::stable_sort(result.findings, {}, &Finding::time);
    for (Finding& finding : result.findings) {
      const auto after = std::ranges::upper_bound(result.trace, finding.time, {}, &TraceLine::time);
      finding.trace_position = static_cast<std::size_t>(after - result.trace.begin());
    }
    for (const TraceLine& line : result.trace) {
      result.trace_hash =
          mix(result.trace_hash, std::hash<std::string>{}(line.process + line.text + line.remark));
    }
  }

  const Launch& launch_;
  const RunFolder& folder_;
  const Ending& ending_;
  Time ended_at_ = folder_.board().now();
  std::vector<SignalRecord> signals_ = read_signals(folder_);
  Outcome outcome_;
  std::set<std::string> devices_;
};

std::optional<Finding> judge_status(int wait_status, bool harmed) {
  if (WIFSIGNALED(wait_status)) {
    return Finding{"crash", "the program was killed by " + signal_name(WTERMSIG(wait_status))};
  }
  if (WEXITSTATUS(wait_status) == 0 || harmed) return std::nullopt;
  return Finding{"exit-status",
                 fmt::format("the program exited with status {}, though nothing was made to fail",
                             WEXITSTATUS(wait_status))};
}

// What the way that the run ended adds to what the processes reported.
std::optional<Finding> judge_ending(const Launch& launch, const RunFolder& folder, const Ending& ending,
                                    const RunResult& result) {
  if (ending.how == How::peer_gone && !ending.remaining.empty()) {
    return Finding{"left-waiting",
                   fmt::format("{} went on waiting after the process with the fault had ended",
                               fmt::join(ending.remaining, ", ")),
                   Severity::warning};
  }
  if ((ending.how == How::hung || ending.how == How::endless) && !has_kind(result.findings, "hang")) {
    return Finding{"hang", fmt::format("the program neither ended nor got any further with RDMA in {}",
                                       format_duration(ending.how == How::hung ? launch.patience.quiet
                                                                               : launch.patience.total))};
  }
  if (!ending.wait_status || !ending.dismissed.empty() || has_kind(result.findings, "crash") ||
      has_kind(result.findings, "memory-error")) {
    return std::nullopt;
  }
  return judge_status(*ending.wait_status, std::ranges::any_of(folder.slots(), [](const ProcessRecord& slot) {
    return slot.harmed.load();
  }));
}

std::string why_unseen(const Ending& ending) {
  constexpr std::string_view causes = "linked statically, set-user-ID, or started with LD_PRELOAD cleared";
  if (ending.how == How::escaped) {
    return fmt::format("{} has an RDMA device open but cannot be intercepted; is it {}?",
                       ending.remaining.front(), causes);
  }
  std::string how = ending.wait_status ? "" : ", and was ended after a long silence";
  if (ending.wait_status && *ending.wait_status != 0) {
    how = fmt::format(", and ended with status {}", host::shell_status(*ending.wait_status));
  }
  return fmt::format(
      "nothing was tested: the program made no intercepted call into rdma-core{}. If it does use "
      "RDMA, is it {}?",
      how, causes);
}

// Empty if all that every process did is on record.
std::string why_unchecked(const RunFolder& folder) {
  if (folder.board().bench_failed) return "the bench itself failed in a process; see its standard error";
  for (const ProcessRecord& slot : folder.slots()) {
    if (slot.journal_error == 0) continue;
    return fmt::format("the run was not checked to its end: the journal of {} could not be written: {}",
                       slot.name(),
                       slot.journal_error == EBADF ? "the program closed its descriptor"
                                                   : std::strerror(slot.journal_error));
  }
  return {};
}

// A script often ignores how its processes end.
std::optional<Finding> judge_exits(const Outcome& outcome) {
  const auto failed = std::ranges::find_if(
      outcome.processes, [](const Process& each) { return each.exit_status.value_or(0) != 0; });
  if (failed == outcome.processes.end() || has_kind(outcome.result.findings, "exit-status"))
    return std::nullopt;
  return Finding{.kind = "exit-status",
                 .message = fmt::format("{} exited with status {}, though nothing was made to fail",
                                        failed->name, *failed->exit_status),
                 .process = failed->name};
}

// What no process could report itself.
void add_own_findings(const Launch& launch, const RunFolder& folder, const Ending& ending, Outcome& outcome) {
  RunResult& result = outcome.result;
  const auto add = [&](std::optional<Finding> finding) {
    if (!finding) return;
    finding->time = std::chrono::duration_cast<Time>(std::chrono::duration<double>(result.seconds));
    finding->trace_position = result.trace.size();
    result.findings.push_back(std::move(*finding));
  };
  if (!ending.dismissed.empty()) {
    add(Finding{"left-waiting",
                fmt::format("{} did not answer the disconnect of the process with the fault",
                            fmt::join(ending.dismissed, ", ")),
                Severity::warning});
  }
  add(judge_ending(launch, folder, ending, result));
  if (launch.check_exits) add(judge_exits(outcome));
  std::vector<std::string> names(outcome.processes.size());
  std::ranges::transform(outcome.processes, names.begin(), &Process::name);
  for (std::size_t index = 0; index < launch.faults.size() && !launch.lenient; ++index) {
    if (outcome.fired[index]) continue;
    add(Finding{.kind = "unfired-fault",
                .message = describe_unfired(launch.faults[index]),
                .details = {fmt::format("the processes were {}", fmt::join(names, ", "))}});
  }
}

}  // namespace

void set_verdict(RunResult& result) {
  if (result.verdict != Verdict::error)
    result.verdict = first_error(result) != nullptr ? Verdict::fail : Verdict::pass;
}

Outcome run_program(const Launch& launch) {
  if (host::names_in("/sys/class/infiniband").empty())
    throw CannotRun("this machine has no RDMA device; leave out --host to use the guest's");
  const RunFolder folder(launch.faults, launch.visits_per_point);
  const Ending ending = supervise(launch, folder);
  if (const int error = folder.board().exec_error; error != 0) {
    throw BadInput(fmt::format("cannot run {}: {}", launch.command.front(), std::strerror(error)));
  }
  Outcome outcome = Collector(launch, folder, ending).collect();
  RunResult& result = outcome.result;
  const auto output = launch.capture_output ? last_lines(folder.output_file()) : std::vector<std::string>{};
  result.reason = why_unchecked(folder);
  if (result.reason.empty() && (folder.slots().empty() || ending.how == How::escaped))
    result.reason = why_unseen(ending);
  if (!result.reason.empty()) {
    result.verdict = Verdict::error;
    for (const std::string& line : output) result.reason += '\n' + line;
    return outcome;
  }
  add_own_findings(launch, folder, ending, outcome);
  for (Finding& finding : result.findings) {
    if (finding.severity == Severity::error)
      finding.details.insert(finding.details.end(), output.begin(), output.end());
  }
  set_verdict(result);
  return outcome;
}

}  // namespace verbstorm::exec
