#include "sim/exec/campaign.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "sim/faults/names.hpp"

namespace verbstorm::exec {
namespace {

using namespace std::chrono_literals;
using faults::Point;

constexpr Duration usual_timeout = 30s;
constexpr std::uint32_t visits_per_point = 16;
// The data path repeats itself, so its first few visits stand for the rest.
constexpr std::uint32_t visits_per_data_point = 3;

std::string program_name(const Campaign& campaign, const Outcome& outcome) {
  const std::string name = std::filesystem::path(campaign.command.front()).filename();
  if (!name.ends_with("sh") || name.find('.') != std::string::npos || outcome.processes.empty()) return name;
  const std::string& first = outcome.processes.front().name;  // The shell's own name says nothing.
  return first.substr(0, first.rfind('['));
}

Outcome run_given_faults(Campaign& campaign, Trial& trial) {
  trial.command = campaign.command;
  trial.faults = campaign.faults;
  trial.patience.quiet = campaign.timeout.value_or(usual_timeout);
  Outcome outcome = run_trial(trial, campaign.suppressions);
  outcome.result.scenario = program_name(campaign, outcome);
  if (outcome.result.verdict == Verdict::error) return outcome;

  std::vector<std::string> names;
  names.reserve(outcome.processes.size());
  for (const Process& process : outcome.processes) names.push_back(process.name);
  for (std::size_t index = 0; index < trial.faults.size(); ++index) {
    if (outcome.fired[index]) continue;
    Finding finding{"unfired-fault", describe_unfired(trial.faults[index])};
    finding.details.push_back(fmt::format("the processes were {}", fmt::join(names, ", ")));
    add_finding(outcome, std::move(finding), campaign.suppressions);
  }
  return outcome;
}

bool repeats_itself(Point point) {
  if (point.kind != Point::Kind::call) return point.kind == Point::Kind::completion;
  constexpr std::array ops = {Op::ibv_poll_cq,       Op::ibv_req_notify_cq, Op::ibv_get_cq_event,
                              Op::ibv_ack_cq_events, Op::ibv_start_poll,    Op::ibv_next_poll,
                              Op::ibv_end_poll,      Op::ibv_wr_start,      Op::ibv_wr_complete};
  return faults::is_post(point) || std::ranges::find(ops, point.op()) != ops.end();
}

}  // namespace

void run_once(Campaign& campaign) {
  Trial trial;
  campaign.report(run_given_faults(campaign, trial).result, campaign.faults, false);
}

std::optional<Baseline> run_baseline(Campaign& campaign) {
  Trial trial{.capture_output = true, .visits_per_point = visits_per_point};
  Outcome outcome = run_given_faults(campaign, trial);
  campaign.report(outcome.result, campaign.faults, false);
  if (outcome.result.verdict != Verdict::pass) {
    for (const std::string& line : outcome.last_output) {
      if (outcome.result.verdict == Verdict::error) campaign.say(line);
    }
    campaign.say("the program has to pass as it is before more faults can be tried");
    return std::nullopt;
  }
  for (Process& process : outcome.processes) {
    std::erase_if(process.visits, [](const auto& visit) {
      return repeats_itself(visit.at) && visit.nth > visits_per_data_point;
    });
  }
  const auto whole =
      std::chrono::ceil<std::chrono::seconds>(std::chrono::duration<double>(outcome.result.seconds));
  const auto quiet = std::chrono::ceil<std::chrono::seconds>(outcome.longest_quiet);
  trial.visits_per_point = 0;
  trial.patience.quiet = campaign.timeout.value_or(5s + 3 * quiet);
  trial.patience.peer_gone = 1s + 2 * outcome.longest_quiet;
  if (trial.patience.quiet != never) trial.patience.total = 10 * whole + 3 * trial.patience.quiet;
  return Baseline{std::move(outcome), std::move(trial)};
}

void sweep(Campaign& campaign) {
  auto baseline = run_baseline(campaign);
  if (!baseline) return;
  std::vector<faults::Fault> each;
  for (const Process& process : baseline->outcome.processes) {
    for (faults::Fault& fault : faults::sweep_faults(process.visits)) {
      fault.process = process.name;
      each.push_back(std::move(fault));
    }
  }
  campaign.say(fmt::format("sweeping {} faults, one run for each", each.size()));

  Trial& trial = baseline->trial;
  trial.faults.emplace_back();
  for (const faults::Fault& fault : each) {
    trial.faults.back() = fault;
    Outcome outcome = run_trial(trial, campaign.suppressions);
    RunResult& result = outcome.result;
    result.scenario = fmt::format("{} {}", baseline->outcome.result.scenario, to_string(fault));
    if (result.verdict == Verdict::pass && !outcome.fired.back()) {
      result.verdict = Verdict::skip;
      result.reason = "the fault did not fire: this run took another way than the first";
    }
    campaign.report(std::move(result), trial.faults, true);
  }
}

}  // namespace verbstorm::exec
