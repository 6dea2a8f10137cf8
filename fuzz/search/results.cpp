#include "fuzz/search/results.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "sim/core/failure.hpp"

namespace verbstorm::fuzz {

namespace {

void join(Discovery& known, const Discovery& finding) {
  const std::uint64_t count = known.count + finding.count;
  const std::uint64_t first_run = std::min(known.first_run, finding.first_run);
  const auto rank = [](const Discovery& each) {
    return std::tuple(!each.reproduced, each.size, each.choices);
  };
  if (rank(finding) < rank(known)) known = finding;
  known.count = count;
  known.first_run = first_run;
}

}  // namespace

void add_findings(Results& results, std::span<const Discovery> findings) {
  std::map<std::string, std::size_t> places;
  for (std::size_t at = 0; at < results.findings.size(); ++at) places.emplace(results.findings[at].cause, at);
  for (const Discovery& finding : findings) {
    if (const auto [place, fresh] = places.emplace(finding.cause, results.findings.size()); fresh) {
      results.findings.push_back(finding);
    } else {
      join(results.findings[place->second], finding);
    }
  }
}

void merge(Results& whole, const Results& part) {
  if (whole.shards.empty()) {
    whole = part;
    return;
  }
  if (whole.target.backend.empty()) whole.target.backend = part.target.backend;
  const auto identity = [](const Results& each) {
    return std::tie(each.target.scenario, each.target.profile, each.target.defect, each.strategy);
  };
  if (identity(whole) != identity(part) ||
      (!part.target.backend.empty() && part.target.backend != whole.target.backend)) {
    throw BadInput("it is from another campaign: the scenario, backend, profile, defect or strategy differs");
  }
  if (whole.seed != part.seed)
    throw BadInput(fmt::format("it has seed {}, and the others {}", part.seed, whole.seed));
  for (const Shard& shard : part.shards) {
    if (shard.count != whole.shards.front().count) {
      throw BadInput(fmt::format("it is one of {} shards, and the others of {}", shard.count,
                                 whole.shards.front().count));
    }
    whole.shards.push_back(shard);
  }
  std::ranges::sort(whole.shards);
  if (const auto twice = std::ranges::adjacent_find(whole.shards); twice != whole.shards.end())
    throw BadInput(fmt::format("shard {}/{} is there twice", twice->index, twice->count));
  whole.seconds = std::max(whole.seconds, part.seconds);
  whole.stopped_by = std::max(whole.stopped_by, part.stopped_by);
  if (whole.kernel.empty()) whole.kernel = part.kernel;
  whole.tally += part.tally;
  add_findings(whole, part.findings);
  std::ranges::sort(whole.findings, {}, &Discovery::first_run);
}

std::string why_incomplete(const Results& results) {
  if (results.stopped_by == Stop::running)
    return "the campaign, or a shard of it, was killed or is still running";
  if (results.stopped_by == Stop::error) return "a run of the campaign could not be made or judged";
  if (results.stopped_by == Stop::baseline)
    return "the first run, with no fault of the campaign's, did not pass";
  if (results.stopped_by != Stop::signal) return "";
  if (results.strategy == sweep_strategy) return "the sweep was interrupted before it had tried every fault";
  return results.tally.runs == 0 ? "the campaign was interrupted before its first run had ended" : "";
}

}  // namespace verbstorm::fuzz
