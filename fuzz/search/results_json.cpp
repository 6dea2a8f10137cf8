#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "fuzz/search/coverage.hpp"
#include "fuzz/search/results.hpp"
#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/report/phrases.hpp"

namespace verbstorm::fuzz {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;
using Stored = nlohmann::json;  // To keep the order of keys would make reading quadratic.

constexpr int format_version = 1;
constexpr std::uintmax_t largest_file = 16 << 20;

constexpr std::array<std::string_view, 7> stop_names{"runs",     "time",  "failures", "signal",
                                                     "baseline", "error", "running"};

Stop read_stop(const std::string& word) {
  const auto* found = std::ranges::find(stop_names, word);
  if (found == stop_names.end()) throw BadInput(fmt::format("no campaign is stopped by \"{}\"", word));
  return static_cast<Stop>(found - stop_names.begin());
}

Json write_finding(const Discovery& finding, const fs::path& folder) {
  return {{"kind", finding.kind},
          {"message", finding.message},
          {"first_run", finding.first_run},
          {"replay", finding.replay.string()},
          {"replay_in_folder", fs::proximate(finding.replay, folder).string()},
          {"location", finding.location},
          {"cause", finding.cause},
          {"count", finding.count},
          {"reproduced", finding.reproduced},
          {"size_before", finding.size_before},
          {"size", finding.size},
          {"choices", finding.choices}};
}

Discovery read_finding(const Stored& json, const fs::path& folder) {
  return {.kind = json.at("kind"),
          .message = json.at("message"),
          .location = json.at("location"),
          .cause = json.at("cause"),
          .first_run = json.at("first_run"),
          .count = json.at("count"),
          .reproduced = json.at("reproduced"),
          .size_before = json.at("size_before"),
          .size = json.at("size"),
          .choices = json.at("choices"),
          .replay = (folder / json.at("replay_in_folder").get<std::string>()).lexically_normal()};
}

Results read_results(const Stored& json, const fs::path& folder) {
  if (const int version = json.at("version"); version > format_version) {
    throw BadInput(
        fmt::format("it has format version {}, and this verbstorm reads up to {}; upgrade verbstorm", version,
                    format_version));
  }
  Results results{
      .target = {json.at("scenario"), json.at("backend"), json.value("profile", ""), json.at("defect")},
      .strategy = json.at("strategy"),
      .seed = json.at("seed"),
      .kernel = json.value("kernel", ""),
      .seconds = json.at("seconds"),
      .stopped_by = read_stop(json.at("stopped_by")),
      .tally = {.runs = json.at("runs"),
                .skipped = json.at("skipped"),
                .faults_fired = json.at("faults_fired"),
                .trace_digest = std::stoull(json.at("trace_digest").get<std::string>(), nullptr, 16),
                .coverage = json.at("coverage")}};
  for (const Stored& shard : json.at("shards"))
    results.shards.push_back(parse_shard(shard.get<std::string>()));
  if (results.shards.empty()) throw BadInput("it names no shard");
  for (const Stored& finding : json.at("findings")) results.findings.push_back(read_finding(finding, folder));
  return results;
}

}  // namespace

std::string to_json(const Results& results, const fs::path& folder) {
  Json findings = Json::array();
  for (const Discovery& finding : results.findings) findings.push_back(write_finding(finding, folder));
  Json shards = Json::array();
  for (const Shard& shard : results.shards) shards.push_back(fmt::format("{}/{}", shard.index, shard.count));
  const report::Origin origin = report::origin(results.kernel);
  const Json json{{"version", format_version},
                  {"verbstorm", origin.version},
                  {"kernel", origin.kernel},
                  {"date", origin.date},
                  {"runs", results.tally.runs},
                  {"seconds", results.seconds},
                  {"findings", findings},
                  {"scenario", results.target.scenario},
                  {"backend", results.target.backend},
                  {"profile", results.target.profile},
                  {"defect", results.target.defect},
                  {"strategy", results.strategy},
                  {"seed", results.seed},
                  {"shards", shards},
                  {"stopped_by", stop_names.at(static_cast<std::size_t>(results.stopped_by))},
                  {"skipped", results.tally.skipped},
                  {"faults_fired", results.tally.faults_fired},
                  {"trace_digest", fmt::format("{:016x}", results.tally.trace_digest)},
                  {"coverage", results.tally.coverage}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

void save_results(const Results& results, const fs::path& folder) {
  write_file(folder / results_file_name, to_json(results, folder));
  if (!results.tally.coverage.empty())
    write_file(folder / "coverage.txt", coverage_report(results.tally.coverage));
}

Results load_results(const fs::path& file) {
  try {
    if (fs::file_size(file) > largest_file) throw BadInput("it is larger than 16 MiB");
    return read_results(Stored::parse(read_file(file)), file.parent_path());
  } catch (const std::exception& error) {
    throw BadInput(fmt::format("{}: cannot read these campaign results: {}", file.string(), error.what()));
  }
}

}  // namespace verbstorm::fuzz
