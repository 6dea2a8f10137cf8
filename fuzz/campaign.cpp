#include "fuzz/campaign.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/evidence.hpp"
#include "fuzz/generator.hpp"
#include "fuzz/shrink.hpp"
#include "fuzz/simplify.hpp"
#include "sim/core/files.hpp"
#include "sim/core/random.hpp"
#include "sim/scenario/yaml.hpp"

namespace verbstorm::fuzz {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

// Only the simulator can pull a device as hardware does.
void soften_removals(scenario::Steps& steps) {
  for (scenario::Step& step : steps) {
    if (auto* change = std::get_if<scenario::NetworkChange>(&step.action)) change->hardware = false;
    if (auto* repeat = std::get_if<scenario::Repeat>(&step.action)) soften_removals(repeat->steps);
    if (auto* parallel = std::get_if<scenario::Parallel>(&step.action))
      std::ranges::for_each(parallel->branches, soften_removals);
  }
}

std::string place_of(const Finding& finding) {
  const Frame* frame = finding.stacks.empty() ? nullptr : culprit(finding.stacks.front().frames);
  return frame != nullptr ? location(*frame) : "";
}

// Earlier campaigns may have used the same folder.
std::string unused_name(const fs::path& folder, const std::string& stem) {
  std::string name = stem;
  for (int copy = 2; fs::exists(folder / name); ++copy) name = fmt::format("{}-{}", stem, copy);
  return name;
}

// For a failure that did not come again: all that is known of it.
Evidence as_seen(const Trial& trial, Hit hit, bool interrupted) {
  const run::Options& options = trial.options;
  Evidence evidence{as_file(trial),
                    std::move(hit.result)
                        .value_or(RunResult{.backend = options.backend,
                                            .defect = options.defect,
                                            .seed = options.seed,
                                            .verdict = Verdict::fail,
                                            .findings = {{hit.symptom.kind, hit.symptom.message}}})};
  std::vector<std::string>& details = evidence.result.findings.back().details;
  details.emplace_back(interrupted ? "The campaign was interrupted before it had failed again."
                                   : "It did not fail in this way when it was run again.");
  return evidence;
}

}  // namespace

Trial make_trial(const Plan& plan, std::uint64_t number) {
  const std::uint64_t bits = mix(mix(plan.options.seed, 'c'), number);
  Trial trial{plan.scenario ? *plan.scenario : generate(bits), plan.options};
  trial.scenario.lenient = true;
  trial.options.seed = bits >> 32;
  trial.options.schedule.pauses = bits % 4 != 0;
  if (plan.scenario) return trial;
  if (!plan.fixed_profile) trial.options.profile = trial.scenario.profile;
  if (plan.options.backend != "sim") soften_removals(trial.scenario.steps);
  return trial;
}

Results before_any_run(const Plan& plan) {
  return {.scenario = plan.scenario ? plan.scenario->name : "",
          .backend = plan.options.backend,
          .profile = plan.fixed_profile ? plan.options.profile : "",
          .defect = plan.options.defect,
          .strategy = plan.options.schedule.strategy,
          .seed = plan.options.seed,
          .shards = {plan.shard},
          .stopped_by = "running"};
}

Campaign::Campaign(Plan plan, Listener& listener)
    : plan_(std::move(plan)), listener_(listener), results_(before_any_run(plan_)) {
  // A run on real devices can take minutes, which is more than whoever sent the signal will wait.
  if (plan_.options.backend != "sim") plan_.options.abandoned = [this] { return listener_.interrupted(); };
}

Results Campaign::run() {
  const Trials trials{plan_.shard.share_of(plan_.runs),
                      [this](std::uint64_t index) { return make_trial(plan_, plan_.shard.run(index)); }};
  const std::unique_ptr<Search> search = start_search(plan_.options.backend, trials, plan_.jobs);
  constexpr double seconds_between_saves = 10;
  double saved_at = 0;
  while (reason_to_stop(*search).empty()) {
    std::optional<Hit> hit = search->next(100ms);
    update(*search);
    if (hit) take(std::move(*hit));
    if (results_.seconds > saved_at + seconds_between_saves) {
      saved_at = results_.seconds;
      save_results(results_, plan_.folder);
    }
    listener_.progress(results_, "");
  }
  results_.stopped_by = reason_to_stop(*search);
  update(*search);
  std::ranges::sort(results_.findings, {}, &Discovery::first_run);
  save_results(results_, plan_.folder);
  return results_;
}

std::string Campaign::reason_to_stop(const Search& search) const {
  if (search.finished()) return "runs";
  if (listener_.interrupted()) return "signal";
  if (failures_ >= plan_.max_failures) return "failures";
  return std::chrono::steady_clock::now() - start_ >= plan_.time ? "time" : "";
}

void Campaign::take(Hit hit) {
  ++failures_;
  const std::uint64_t number = plan_.shard.run(hit.index);
  std::string& cause = causes_[hit.symptom.identity()];
  if (cause.empty()) {
    cause = investigate(std::move(hit), number);
  } else {
    count_again(cause, number);
  }
}

void Campaign::count_again(const std::string& cause, std::uint64_t number) {
  Discovery& known = *std::ranges::find(results_.findings, cause, &Discovery::cause);
  ++known.count;
  known.first_run = std::min(known.first_run, number + 1);
}

// Returns the cause.
std::string Campaign::investigate(Hit hit, std::uint64_t number) {
  listener_.progress(results_, "shrinking " + hit.symptom.kind);
  const Trial original = make_trial(plan_, number);
  const Trial shrunk =
      shrink(original, hit.symptom, {plan_.shrink_runs, [this] { return listener_.interrupted(); }});
  std::optional<Evidence> confirmed = confirm(shrunk, hit.symptom, plan_.build);
  if (!confirmed) confirmed = confirm(original, hit.symptom, plan_.build);
  const bool reproduced = confirmed.has_value();
  Evidence evidence =
      reproduced ? std::move(*confirmed) : as_seen(original, std::move(hit), listener_.interrupted());

  const Finding& error = *first_error(evidence.result);
  Discovery found{.kind = error.kind,
                  .message = error.message,
                  .location = place_of(error),
                  .first_run = number + 1,
                  .reproduced = reproduced,
                  .size_before = size_of(original.scenario),
                  .size = size_of(evidence.file),
                  .choices = evidence.choices};
  found.cause =
      fmt::format("{}: {}", found.kind, found.location.empty() ? gist(found.message) : found.location);
  const auto known = std::ranges::find(results_.findings, found.cause, &Discovery::cause);
  if (known != results_.findings.end() && (known->reproduced || !reproduced)) {
    count_again(found.cause, number);
    return found.cause;
  }

  evidence.file.name = unused_name(plan_.folder, fmt::format("{}-{}", found.kind, found.first_run));
  evidence.file.description = fmt::format("Run {} of the campaign with seed {}: {}", found.first_run,
                                          plan_.options.seed, found.message);
  found.replay = plan_.folder / evidence.file.name / "replay.yaml";
  write_file(found.replay, to_yaml(evidence.file));
  add_findings(results_, {&found, 1});
  save_results(results_, plan_.folder);
  evidence.result.scenario = evidence.file.name;
  evidence.result.replay = found.replay;
  listener_.found(std::move(evidence.result), evidence.file.replay.has_value());
  return found.cause;
}

void Campaign::update(const Search& search) {
  results_.tally = search.tally();
  results_.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

}  // namespace verbstorm::fuzz
