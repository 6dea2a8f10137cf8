#include <fmt/core.h>

#include <algorithm>

#include "sim/exec/campaign.hpp"
#include "sim/exec/timing_faults.hpp"

namespace verbstorm::exec {
namespace {

using faults::Fault;

constexpr int confirming_runs = 3;

// Where a hung thread happens to stand says little, and the same bug can stop either end.
std::string identity_of(const Finding& error) {
  const Frame* frame =
      error.stacks.empty() || error.kind == "hang" ? nullptr : culprit(error.stacks.front().frames);
  return frame != nullptr ? fmt::format("{} at {}", error.kind, location(*frame)) : error.kind;
}

class Fuzzer {
 public:
  Fuzzer(Campaign& campaign, Baseline baseline, const FuzzLimits& limits)
      : campaign_(campaign), baseline_(std::move(baseline)), limits_(limits) {}

  void run() {
    Random random(limits_.seed);
    const auto start = std::chrono::steady_clock::now();
    std::uint64_t runs = 0;
    std::uint64_t fired = 0;
    std::optional<std::pair<Outcome, std::vector<Fault>>> by_luck;
    while (runs < limits_.runs && std::chrono::steady_clock::now() - start < limits_.time) {
      const std::vector<Fault> delays = draw_timing_faults(baseline_.outcome.processes, random);
      if (delays.empty()) break;
      ++runs;
      Outcome outcome = attempt(delays);
      fired += outcome.result.faults_fired;
      if (outcome.result.verdict == Verdict::pass) continue;
      if (outcome.result.verdict != Verdict::fail) return report(std::move(outcome), delays);
      if (fails_alike(delays, outcome)) return conclude(std::move(outcome), delays, runs);
      // Luck did more than the delays. It is a finding all the same, but one that repeats is worth more.
      campaign_.say(fmt::format("run {} failed, but not when repeated; searching on", runs));
      if (!by_luck) by_luck.emplace(std::move(outcome), delays);
    }
    if (by_luck) return report(std::move(by_luck->first), by_luck->second);
    campaign_.say(fmt::format("{} runs, in which {} holds and delays fired, found nothing", runs, fired));
  }

 private:
  [[nodiscard]] std::vector<Fault> with_given(const std::vector<Fault>& delays) const {
    std::vector<Fault> all = campaign_.faults;
    all.insert(all.end(), delays.begin(), delays.end());
    return all;
  }

  Outcome attempt(const std::vector<Fault>& delays) {
    baseline_.trial.faults = with_given(delays);
    Outcome outcome = run_trial(baseline_.trial, campaign_.suppressions);
    if (outcome.result.verdict == Verdict::pass && campaign_.faults.empty()) compare_exits(outcome);
    return outcome;
  }

  // A script often ignores how its processes end.
  void compare_exits(Outcome& outcome) {
    const auto& before = baseline_.outcome.processes;
    const auto ended_badly = [](const Process& process) { return process.exit_status.value_or(0) != 0; };
    if (std::ranges::any_of(before, ended_badly)) return;
    const auto process = std::ranges::find_if(outcome.processes, ended_badly);
    if (process == outcome.processes.end()) return;
    add_finding(outcome,
                {.kind = "exit-status",
                 .message = fmt::format("{} exited with status {}, though nothing was made to fail",
                                        process->name, *process->exit_status),
                 .process = process->name},
                campaign_.suppressions);
  }

  // Keeps the outcome if the same bug comes again.
  bool fails_alike(const std::vector<Fault>& delays, Outcome& kept) {
    Outcome outcome = attempt(delays);
    const Finding* error = first_error(outcome.result);
    if (error == nullptr || identity_of(*error) != identity_of(*first_error(kept.result))) return false;
    kept = std::move(outcome);
    return true;
  }

  std::vector<Fault> minimise(const std::vector<Fault>& delays, Outcome& kept) {
    std::vector<Fault> fired;
    for (std::size_t index = 0; index < delays.size(); ++index) {
      if (kept.fired[campaign_.faults.size() + index]) fired.push_back(delays[index]);
    }
    // Twice, so that a lucky run does not cost the fault that makes the failure dependable.
    return shrink(std::move(fired), [&](const std::vector<Fault>& fewer) {
      Outcome first = kept;
      return fails_alike(fewer, first) && fails_alike(fewer, kept);
    });
  }

  void conclude(Outcome outcome, std::vector<Fault> delays, std::uint64_t run) {
    campaign_.say(fmt::format("run {} failed with {} holds and delays; shrinking", run, delays.size()));
    delays = minimise(delays, outcome);
    int repeats = 0;
    for (int each = 0; each < confirming_runs; ++each) repeats += fails_alike(delays, outcome) ? 1 : 0;
    campaign_.say(fmt::format("{} left, with which it failed in {} of {} further runs", delays.size(),
                              repeats, confirming_runs));
    report(std::move(outcome), delays);
  }

  void report(Outcome outcome, const std::vector<Fault>& delays) {
    outcome.result.scenario = baseline_.outcome.result.scenario;
    outcome.result.seed = limits_.seed;
    campaign_.report(std::move(outcome.result), with_given(delays), false);
  }

  Campaign& campaign_;
  Baseline baseline_;
  FuzzLimits limits_;
};

}  // namespace

void fuzz(Campaign& campaign, const FuzzLimits& limits) {
  campaign.say(
      fmt::format("fuzzing with seed {}. This is not fully deterministic: the seed decides the holds and "
                  "delays, and the machine decides the rest",
                  limits.seed));
  if (auto baseline = run_baseline(campaign)) Fuzzer(campaign, std::move(*baseline), limits).run();
}

}  // namespace verbstorm::exec
