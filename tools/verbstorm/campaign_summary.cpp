#include "tools/verbstorm/campaign_summary.hpp"

#include <fmt/core.h>

#include "fuzz/search/coverage.hpp"
#include "sim/report/text.hpp"

namespace verbstorm::tools {
namespace {

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string_view why_it_stopped(fuzz::Stop stop) {
  if (stop == fuzz::Stop::signal) return "; interrupted";
  if (stop == fuzz::Stop::failures) return "; stopped at --max-failures";
  return stop == fuzz::Stop::runs || stop == fuzz::Stop::time ? "" : "; not finished";
}

std::string work_done(const fuzz::Results& results) {
  const fuzz::Tally& tally = results.tally;
  if (results.strategy == fuzz::sweep_strategy) {
    return fmt::format("swept {}: {}", counted(tally.runs, "fault"),
                       tally.skipped == 0 ? "every one fired" : fmt::format("{} never fired", tally.skipped));
  }
  const std::string skipped = tally.skipped > 0 ? fmt::format(" ({} skipped)", tally.skipped) : "";
  return fmt::format("{}{} in {:.1f} s, {} fired", counted(tally.runs, "run"), skipped, results.seconds,
                     counted(tally.faults_fired, "fault"));
}

}  // namespace

void summarise_campaign(const fuzz::Results& results, Output& output, JsonFormat json) {
  if (results.stopped_by == fuzz::Stop::baseline && json == JsonFormat::each_result) return;
  const fuzz::Tally& tally = results.tally;
  fmt::print("{}{}, {}{}\n", results.findings.empty() ? "" : "\n", work_done(results),
             counted(results.findings.size(), "finding"), why_it_stopped(results.stopped_by));
  for (const fuzz::Discovery& finding : results.findings) {
    const std::string shrunk =
        finding.size == finding.size_before
            ? ""
            : fmt::format(", shrunk from {} steps to {}", finding.size_before, finding.size);
    fmt::print("  {}: first in run {}, {}{}{}: {}\n",
               report::printable(finding.kind + (finding.location.empty() ? "" : " at " + finding.location)),
               finding.first_run, counted(finding.count, "time"), shrunk,
               finding.reproduced ? "" : ", not repeated", report::printable(finding.replay.string()));
  }
  if (!tally.coverage.empty()) {
    fmt::print("  reached {}: {}\n", fuzz::coverage_summary(tally.coverage),
               report::printable((output.folder() / "coverage.txt").string()));
  }
  RunResult whole{.scenario = results.target.scenario.empty() ? "campaign" : results.target.scenario,
                  .backend = results.target.backend,
                  .kernel = results.kernel,
                  .defect = results.target.defect,
                  .seed = results.seed,
                  .reason = why_incomplete(results),
                  .faults_fired = tally.faults_fired,
                  .seconds = results.seconds};
  whole.verdict = !whole.reason.empty()                           ? Verdict::error
                  : tally.runs > 0 && tally.skipped == tally.runs ? Verdict::skip
                                                                  : Verdict::pass;
  if (whole.verdict == Verdict::error || (results.findings.empty() && json == JsonFormat::campaign))
    output.add(std::move(whole), Output::Print::unless_passed);
}

int conclude_campaign(const fuzz::Results& results, Output& output, JsonFormat json) {
  summarise_campaign(results, output, json);
  return output.finish(json == JsonFormat::campaign ? fuzz::to_json(results, output.folder()) : "");
}

}  // namespace verbstorm::tools
