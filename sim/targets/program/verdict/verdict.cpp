#include "sim/targets/program/verdict/verdict.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>

#include "sim/core/fatal_signal.hpp"
#include "sim/core/units.hpp"
#include "sim/faults/names.hpp"
#include "sim/host/system.hpp"
#include "sim/targets/program/outages.hpp"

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

bool any_slot(const RunFolder& folder, std::atomic<bool> ProcessRecord::* flag) {
  return std::ranges::any_of(folder.slots(), [&](const ProcessRecord& slot) { return (slot.*flag).load(); });
}

std::string_view why_no_excuse(const RunFolder& folder) {
  return any_slot(folder, &ProcessRecord::harmed) ? "though it must recover from the fault"
                                                  : "though nothing was made to fail";
}

// Whether an exit with an error is in order.
bool is_excused(const Launch& launch, const RunFolder& folder, const Ending& ending) {
  if (ending.disturbed || (launch.delays_excused && any_slot(folder, &ProcessRecord::delayed))) return true;
  if (launch.must_recover) return launch.silence_excused && folder.board().final_harm;
  return any_slot(folder, &ProcessRecord::harmed);
}

std::optional<Finding> judge_status(std::string_view who, int wait_status, const RunFolder& folder,
                                    bool excused) {
  if (WIFSIGNALED(wait_status)) {
    if (WTERMSIG(wait_status) == SIGKILL && any_slot(folder, &ProcessRecord::crashed_by_fault))
      return std::nullopt;
    return Finding{"crash", fmt::format("the {} was killed by {}", who, signal_name(WTERMSIG(wait_status)))};
  }
  if (WEXITSTATUS(wait_status) == 0 || excused) return std::nullopt;
  return Finding{"exit-status", fmt::format("the {} exited with status {}, {}", who, WEXITSTATUS(wait_status),
                                            why_no_excuse(folder))};
}

// What the way that the run ended adds to what the processes reported.
std::optional<Finding> judge_ending(const Launch& launch, const RunFolder& folder, const Ending& ending,
                                    const RunResult& result) {
  if (ending.how == How::peer_gone && !ending.remaining.empty()) {
    const char* cause = may_wait_for_ever(launch, folder.board()) ? "a fault that it need not have heard of"
                        : ending.disturbed || !any_slot(folder, &ProcessRecord::harmed)
                            ? "its peer had ended"
                            : "the fault had ended its peer";
    return Finding{"left-waiting",
                   fmt::format("{} went on waiting after {}", fmt::join(ending.remaining, ", "), cause),
                   Severity::warning};
  }
  if ((ending.how == How::hung || ending.how == How::endless) && !has_kind(result.findings, "hang")) {
    return Finding{"hang", fmt::format("the program neither ended nor got any further with RDMA in {}",
                                       format_duration(ending.how == How::hung ? launch.patience.quiet
                                                                               : launch.patience.total))};
  }
  if (!ending.dismissed.empty() || has_kind(result.findings, "crash") ||
      has_kind(result.findings, "memory-error"))
    return std::nullopt;
  const bool excused = is_excused(launch, folder, ending);
  std::optional<Finding> finding;
  if (ending.wait_status)
    finding =
        judge_status(launch.server.empty() ? "program" : "client", *ending.wait_status, folder, excused);
  if (!finding && ending.server_status)
    finding = judge_status("server", *ending.server_status, folder, excused);
  return finding;
}

std::string why_unseen(const Ending& ending) {
  constexpr std::string_view causes = "linked statically, set-user-ID, or started with LD_PRELOAD cleared";
  if (ending.how == How::escaped) {
    return fmt::format("{} has an RDMA device open but cannot be intercepted; is it {}?",
                       ending.remaining.front(), causes);
  }
  const std::optional<int> status = ending.never_listened ? ending.server_status : ending.wait_status;
  std::string how = status ? "" : ", and was ended after a long silence";
  if (status && *status != 0) how = fmt::format(", and ended with status {}", host::shell_status(*status));
  if (ending.never_listened)
    return fmt::format("nothing was tested: the server never listened for RDMA or TCP connections{}", how);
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
std::optional<Finding> judge_exits(const RunFolder& folder, const Outcome& outcome) {
  const auto failed = std::ranges::find_if(outcome.processes, [](const Process& each) {
    return each.aimed_at && each.exit_status.value_or(0) != 0;
  });
  if (failed == outcome.processes.end() || has_kind(outcome.result.findings, "exit-status"))
    return std::nullopt;
  return Finding{.kind = "exit-status",
                 .message = fmt::format("{} exited with status {}, {}", failed->name, *failed->exit_status,
                                        why_no_excuse(folder)),
                 .process = failed->name};
}

std::string name_processes(const Outcome& outcome) {
  std::vector<std::string> names(outcome.processes.size());
  std::ranges::transform(outcome.processes, names.begin(), &Process::name);
  return fmt::format("the processes were {}", fmt::join(names, ", "));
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
  // Under an aim, a status that is the whole script's says nothing of who failed.
  std::optional<Finding> ended = judge_ending(launch, folder, ending, result);
  if (ended && ended->kind == "exit-status" && !launch.aim.empty() && launch.lenient) ended.reset();
  add(std::move(ended));
  if (launch.check_exits && !is_excused(launch, folder, ending)) add(judge_exits(folder, outcome));
  for (std::size_t index = 0; index < launch.faults.size() && !launch.lenient; ++index) {
    if (outcome.fired[index]) continue;
    add(Finding{.kind = "unfired-fault",
                .message = describe_unfired(launch.faults[index]),
                .details = {name_processes(outcome)}});
  }
}

}  // namespace

void set_verdict(RunResult& result) {
  if (result.verdict != Verdict::error && result.verdict != Verdict::skip)
    result.verdict = first_error(result) != nullptr ? Verdict::fail : Verdict::pass;
}

Outcome run_on_real_devices(const Launch& launch) {
  if (host::names_in("/sys/class/infiniband").empty())
    throw CannotRun("this machine has no RDMA device; leave out --host to use the guest's");
  std::optional<RealOutages> outages;
  Launch placed = launch;
  if (launch.needs_network() && !launch.has_fixture)
    placed.address = outages.emplace(launch.backend).address();
  const RunFolder folder(placed);
  RealOutages* link = outages ? &*outages : nullptr;
  return judge_run(placed, folder, supervise(placed, folder, link), Detail::all, link);
}

Outcome judge_run(const Launch& launch, const RunFolder& folder, const Ending& ending, Detail detail,
                  const RealOutages* link) {
  if (const int error = folder.board().exec_error; error != 0) {
    throw BadInput(fmt::format("cannot run {}: {}",
                               (ending.never_listened ? server_command(launch) : launch.command).front(),
                               std::strerror(error)));
  }
  Outcome outcome = join_journals(launch, folder, ending, detail);
  RunResult& result = outcome.result;
  const auto output = launch.capture_output ? last_lines(folder.output_file()) : std::vector<std::string>{};
  result.reason = ending.refusal.empty() ? why_unchecked(folder) : ending.refusal;
  if (launch.is_unit_test && result.reason.empty() && folder.slots().empty() && ending.wait_status == 0) {
    result.verdict = Verdict::skip;
    result.reason = "the test makes no RDMA call";
    return outcome;
  }
  const bool no_client =
      ending.never_listened && !is_excused(launch, folder, ending) && first_error(result) == nullptr;
  if (result.reason.empty() && (folder.slots().empty() || no_client || ending.how == How::escaped))
    result.reason = why_unseen(ending);
  if (result.reason.empty() && !launch.lenient && !any_slot(folder, &ProcessRecord::aimed_at))
    result.reason = fmt::format("no process is \"{}\"; {}", launch.aim, name_processes(outcome));
  if (!result.reason.empty()) {
    result.verdict = Verdict::error;
    for (const std::string& line : output) result.reason += '\n' + line;
    return outcome;
  }
  // A link that the program did not use was cut in vain.
  for (std::size_t index = 0;
       link != nullptr && !link->is_among(result.device) && first_error(result) == nullptr &&
       ending.wait_status == 0 && index < launch.faults.size();
       ++index) {
    if (std::holds_alternative<faults::Outage>(launch.faults[index].action)) outcome.fired[index] = false;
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
