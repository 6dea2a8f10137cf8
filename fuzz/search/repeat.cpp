#include "fuzz/search/repeat.hpp"

#include <fmt/core.h>

#include "fuzz/search/cause.hpp"

namespace verbstorm::fuzz {
namespace {

constexpr int inexact_tries = 3;

// Empty if the run ended as recorded.
std::string divergence(const RunResult& result, const run::Recording& recorded) {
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

// Runs it with tracing on, and replays what that recorded. Tracing may put the error in other words.
std::optional<Evidence> record(run::Target& target, run::Case what) {
  what.schedule.recorded = true;
  run::Outcome traced = what.input->run(what.seed, what.schedule);
  target.judge(traced.result);
  if (traced.result.verdict != Verdict::fail) return std::nullopt;
  run::Recording recording = recording_of(target, traced.result);
  recording.strategy = what.schedule.strategy;
  recording.trace_hash = traced.result.trace_hash;
  recording.choices = to_string(traced.choices);
  RunResult replayed = replay(target, *what.input, what.seed, recording);
  if (replayed.verdict != Verdict::fail) return std::nullopt;
  replayed.reproduced = true;
  what.schedule.choices = std::move(traced.choices);
  return Evidence{std::move(what), std::move(replayed), std::move(recording)};
}

Evidence remarked(const Pool& pool, Failing failing, bool reproduced, std::string remark) {
  failing.result.reproduced = reproduced;
  std::vector<std::string>& details =
      std::ranges::find(failing.result.findings, Severity::error, &Finding::severity)->details;
  details.insert(details.begin(), std::move(remark));
  run::Recording recording = recording_of(pool.target(), failing.result);
  return {std::move(failing.what), std::move(failing.result), std::move(recording)};
}

Evidence not_repeated(const Pool& pool, Failing seen) {
  if (seen.result.backend.empty()) {  // The run was untraced.
    seen.result.backend = pool.target().describe().backend;
    seen.result.seed = seen.what.seed;
  }
  return remarked(pool, std::move(seen), false,
                  pool.interrupted() ? "The campaign was interrupted before it had failed again."
                                     : "It did not fail again when it was repeated.");
}

Evidence investigate_inexact(Pool& pool, Failing seen, std::uint64_t shrink_runs) {
  std::set<std::string> identities{identity_of(seen.result)};
  int runs = 0;
  int failures = 0;
  const auto repeat = [&] {
    const std::optional<run::Outcome> again = pool.run(seen.what);
    if (!again) return;
    ++runs;
    if (again->result.verdict != Verdict::fail) return;
    ++failures;
    identities.insert(identity_of(again->result));
  };
  for (int tries = 0; tries < inexact_tries && failures == 0; ++tries) repeat();
  if (failures == 0) return not_repeated(pool, std::move(seen));

  if (shrink_runs > 0) {
    seen = shrink(pool, std::move(seen), identities, shrink_runs);
    if (!pool.interrupted()) runs = failures = 0;
    for (int tries = 0; tries < inexact_tries; ++tries) repeat();
  }
  return remarked(pool, std::move(seen), true,
                  fmt::format("It repeats, and failed in {} of {} further runs.", failures, runs));
}

}  // namespace

Evidence investigate(Pool& pool, Failing seen, std::uint64_t shrink_runs) {
  if (!pool.target().repeats_exactly()) return investigate_inexact(pool, std::move(seen), shrink_runs);
  std::optional<Evidence> evidence =
      record(pool.target(), shrink(pool, seen, {identity_of(seen.result)}, shrink_runs).what);
  if (!evidence) evidence = record(pool.target(), seen.what);
  return evidence ? std::move(*evidence) : not_repeated(pool, std::move(seen));
}

run::Recording recording_of(const run::Target& target, const RunResult& failed) {
  const Finding& error = *first_error(failed);
  return {.devices = target.repeats_exactly() ? "" : failed.backend,
          .defect = target.describe().defect,
          .kind = error.kind,
          .message = error.message};
}

run::Schedule recorded_schedule(const run::Recording& recording) {
  return {.choices = sched::parse_choices(recording.choices), .exact = true};
}

RunResult replay(run::Target& target, const run::Input& input, std::uint64_t seed,
                 const run::Recording& recording) {
  const bool exact = target.repeats_exactly();
  RunResult result;
  for (int tries = 0; tries < (exact ? 1 : inexact_tries) && result.verdict == Verdict::pass; ++tries) {
    result =
        input.run(seed, exact ? recorded_schedule(recording) : run::Schedule{.pauses = tries > 0}).result;
    target.judge(result);
  }
  if (result.verdict == Verdict::error || result.verdict == Verdict::skip) return result;
  if (const std::string where = divergence(result, recording); exact && !where.empty()) {
    result.reason = "the replay diverged " + where;
  } else if (result.verdict == Verdict::pass) {
    result.reason = fmt::format(
        "it passed {} times, where it had found {}. Either that is mended, or it needs other timing: real "
        "devices do not repeat a run exactly",
        inexact_tries, recording.kind);
  } else {
    return result;
  }
  result.verdict = Verdict::error;
  result.findings.clear();
  return result;
}

}  // namespace verbstorm::fuzz
