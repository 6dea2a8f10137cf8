#include "sim/targets/program/verdict.hpp"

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

std::optional<Finding> judge_status(std::string_view who, int wait_status, bool excused) {
  if (WIFSIGNALED(wait_status)) {
    return Finding{"crash", fmt::format("the {} was killed by {}", who, signal_name(WTERMSIG(wait_status)))};
  }
  if (WEXITSTATUS(wait_status) == 0 || excused) return std::nullopt;
  return Finding{"exit-status", fmt::format("the {} exited with status {}, though nothing was made to fail",
                                            who, WEXITSTATUS(wait_status))};
}

bool is_excused(const RunFolder& folder, const Ending& ending) {
  return ending.disturbed ||
         std::ranges::any_of(folder.slots(), [](const ProcessRecord& slot) { return slot.harmed.load(); });
}

// What the way that the run ended adds to what the processes reported.
std::optional<Finding> judge_ending(const Launch& launch, const RunFolder& folder, const Ending& ending,
                                    const RunResult& result) {
  if (ending.how == How::peer_gone && !ending.remaining.empty()) {
    return Finding{"left-waiting",
                   fmt::format("{} went on waiting after {} had ended", fmt::join(ending.remaining, ", "),
                               ending.disturbed ? "its peer" : "the process with the fault"),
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
  const bool excused = is_excused(folder, ending);
  std::optional<Finding> finding;
  if (ending.wait_status)
    finding = judge_status(launch.server.empty() ? "program" : "client", *ending.wait_status, excused);
  if (!finding && ending.server_status) finding = judge_status("server", *ending.server_status, excused);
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
  if (launch.check_exits && !ending.disturbed) add(judge_exits(outcome));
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

Outcome run_on_real_devices(const Launch& launch) {
  if (host::names_in("/sys/class/infiniband").empty())
    throw CannotRun("this machine has no RDMA device; leave out --host to use the guest's");
  const RunFolder folder(launch);
  return judge_run(launch, folder, supervise(launch, folder), Detail::all);
}

Outcome judge_run(const Launch& launch, const RunFolder& folder, const Ending& ending, Detail detail) {
  if (const int error = folder.board().exec_error; error != 0) {
    throw BadInput(fmt::format("cannot run {}: {}",
                               (ending.never_listened ? server_command(launch) : launch.command).front(),
                               std::strerror(error)));
  }
  Outcome outcome = join_journals(launch, folder, ending, detail);
  RunResult& result = outcome.result;
  const auto output = launch.capture_output ? last_lines(folder.output_file()) : std::vector<std::string>{};
  result.reason = ending.refusal.empty() ? why_unchecked(folder) : ending.refusal;
  const bool no_client =
      ending.never_listened && !is_excused(folder, ending) && first_error(result) == nullptr;
  if (result.reason.empty() && (folder.slots().empty() || no_client || ending.how == How::escaped))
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
