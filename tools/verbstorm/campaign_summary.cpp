#include "tools/verbstorm/campaign_summary.hpp"

#include <fmt/core.h>

#include "fuzz/reach.hpp"
#include "sim/report/text.hpp"

namespace verbstorm::tools {
namespace {

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string_view why_it_stopped(const fuzz::Results& results) {
  if (results.stopped_by == "signal") return "; interrupted";
  if (results.stopped_by == "running") return "; not finished";
  return results.stopped_by == "failures" ? "; stopped at --max-failures" : "";
}

}  // namespace

int conclude_campaign(const fuzz::Results& results, Output& output) {
  const fuzz::Tally& tally = results.tally;
  const std::string skipped = tally.skipped > 0 ? fmt::format(" ({} skipped)", tally.skipped) : "";
  fmt::print("{}{}{} in {:.1f} s, {} fired, {}{}\n", results.findings.empty() ? "" : "\n",
             counted(tally.runs, "run"), skipped, results.seconds, counted(tally.faults_fired, "fault"),
             counted(results.findings.size(), "finding"), why_it_stopped(results));
  for (const fuzz::Discovery& finding : results.findings) {
    fmt::print("  {}: first in run {}, {}, shrunk from {} steps to {}{}: {}\n",
               report::printable(finding.kind), finding.first_run, counted(finding.count, "time"),
               finding.size_before, finding.size, finding.reproduced ? "" : ", did not fail again",
               report::printable(finding.replay.string()));
  }
  if (!tally.coverage.empty()) {
    fmt::print("  reached {}: {}\n", fuzz::reach_summary(tally.coverage),
               report::printable((output.folder() / "coverage.txt").string()));
  }
  RunResult whole{.scenario = results.scenario.empty() ? "campaign" : results.scenario,
                  .backend = results.backend,
                  .defect = results.defect,
                  .seed = results.seed,
                  .faults_fired = tally.faults_fired,
                  .seconds = results.seconds};
  if (results.stopped_by == "running") {
    whole.reason = "the campaign, or a shard of it, was killed or is still running";
  } else if (results.stopped_by == "signal" && tally.runs == 0) {
    whole.reason = "the campaign was interrupted before its first run had ended";
  }
  whole.verdict = !whole.reason.empty()                           ? Verdict::error
                  : tally.runs > 0 && tally.skipped == tally.runs ? Verdict::skip
                                                                  : Verdict::pass;
  if (results.findings.empty() || whole.verdict == Verdict::error)
    output.add(std::move(whole), Output::Print::unless_passed);
  return output.finish(fuzz::to_json(results, output.folder()));
}

}  // namespace verbstorm::tools
