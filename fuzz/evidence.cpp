#include "fuzz/evidence.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace verbstorm::fuzz {
namespace {

using scenario::Scenario;

std::optional<Evidence> confirm_on_devices(const Trial& trial, const Symptom& symptom) {
  constexpr int tries = 3;
  for (int attempt = 0; attempt < tries; ++attempt) {
    RunResult result = run::run_isolated(trial.scenario, trial.options).result;
    const Finding* error = first_error(result);
    if (error != nullptr && Symptom::of(*error).identity() == symptom.identity())
      return Evidence{as_file(trial), std::move(result)};
  }
  return std::nullopt;
}

// Empty if the run ended as recorded.
std::string divergence(const RunResult& result, const scenario::Replay& recorded) {
  const Finding* error = first_error(result);
  if (error == nullptr)
    return fmt::format("at its end: the run passed, where it had found {}", recorded.kind);
  if (error->kind != recorded.kind) {
    return fmt::format("at its end: it found {} ({}), where it had found {}", error->kind, error->message,
                       recorded.kind);
  }
  if (result.trace_hash == recorded.trace_hash) return {};
  return fmt::format("after its last check: it found {} again, but by another trace", recorded.kind);
}

}  // namespace

Scenario as_file(const Trial& trial) {
  Scenario file = trial.scenario;
  file.seed = trial.options.seed;
  file.profile = trial.options.backend == "sim" ? trial.options.profile : "";
  file.replay.reset();
  return file;
}

std::optional<Evidence> confirm(const Trial& trial, const Symptom& symptom, const std::string& build) {
  if (trial.options.backend != "sim") return confirm_on_devices(trial, symptom);
  run::Options options = trial.options;
  options.schedule.recorded = true;
  const run::Outcome recorded = run::run_isolated(trial.scenario, options);
  // It is the very same run, though tracing may put it in other words.
  const Finding* error = first_error(recorded.result);
  if (error == nullptr || error->kind != symptom.kind) return std::nullopt;

  Evidence evidence{as_file(trial)};
  evidence.file.replay = {.build = build,
                          .defect = options.defect,
                          .strategy = options.schedule.strategy,
                          .trace_hash = recorded.result.trace_hash,
                          .kind = error->kind,
                          .message = error->message,
                          .choices = to_string(recorded.choices)};
  evidence.result = replay(evidence.file);
  if (evidence.result.verdict != Verdict::fail) return std::nullopt;
  evidence.choices =
      static_cast<std::size_t>(std::ranges::count_if(recorded.choices, [](const sched::Choice& choice) {
        return choice.kind != sched::Choice::Kind::check;
      }));
  return evidence;
}

run::Options replay_options(const Scenario& file) {
  run::Options options{.defect = file.replay->defect,
                       .schedule = {.choices = sched::parse_choices(file.replay->choices), .exact = true}};
  options.seed = file.seed.value_or(options.seed);
  if (!file.profile.empty()) options.profile = file.profile;
  return options;
}

RunResult replay(const Scenario& file) {
  RunResult result = run::run_isolated(file, replay_options(file)).result;
  if (result.verdict == Verdict::error || result.verdict == Verdict::skip) return result;
  if (const std::string where = divergence(result, *file.replay); !where.empty()) {
    result.verdict = Verdict::error;
    result.reason = "the replay diverged " + where;
    result.findings.clear();
  }
  return result;
}

}  // namespace verbstorm::fuzz
