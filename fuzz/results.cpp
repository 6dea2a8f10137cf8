#include "fuzz/results.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "sim/core/failure.hpp"

namespace verbstorm::fuzz {

void add_finding(Results& results, const Discovery& finding) {
  const auto known = std::ranges::find(results.findings, finding.cause, &Discovery::cause);
  if (known == results.findings.end()) return results.findings.push_back(finding);
  const std::uint64_t count = known->count + finding.count;
  const std::uint64_t first_run = std::min(known->first_run, finding.first_run);
  const auto rank = [](const Discovery& each) {
    return std::tuple(!each.reproduced, each.size, each.choices);
  };
  if (rank(finding) < rank(*known)) *known = finding;
  known->count = count;
  known->first_run = first_run;
}

void merge(Results& whole, const Results& part) {
  if (whole.shards.empty()) {
    whole = part;
    return;
  }
  const auto identity = [](const Results& each) {
    return std::tie(each.scenario, each.backend, each.profile, each.defect, each.strategy);
  };
  if (identity(whole) != identity(part)) {
    throw BadInput("it is from another campaign: the scenario, backend, profile, defect or strategy differs");
  }
  if (whole.seed != part.seed)
    throw BadInput(fmt::format("it has seed {}, and the others {}", part.seed, whole.seed));
  for (const Shard& shard : part.shards) {
    if (shard.count != whole.shards.front().count) {
      throw BadInput(fmt::format("it is one of {} shards, and the others of {}", shard.count,
                                 whole.shards.front().count));
    }
    if (std::ranges::find(whole.shards, shard) != whole.shards.end()) {
      throw BadInput(fmt::format("shard {}/{} is there twice", shard.index, shard.count));
    }
    whole.shards.push_back(shard);
  }
  std::ranges::sort(whole.shards);
  whole.seconds = std::max(whole.seconds, part.seconds);
  if (whole.stopped_by == "runs") whole.stopped_by = part.stopped_by;
  whole.tally += part.tally;
  for (const Discovery& finding : part.findings) add_finding(whole, finding);
  std::ranges::sort(whole.findings, {}, &Discovery::first_run);
}

}  // namespace verbstorm::fuzz
