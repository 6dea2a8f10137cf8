#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "fuzz/search/shard.hpp"
#include "fuzz/search/tally.hpp"
#include "sim/run/target.hpp"

// What a campaign leaves behind, and its JSON form.
namespace verbstorm::fuzz {

inline constexpr const char* results_file_name = "campaign.json";

// The failures of one cause.
struct Discovery {
  std::string kind;
  std::string message;
  std::string location;         // In the source, where known.
  std::string cause;            // Equal for findings that are taken to be one bug.
  std::uint64_t first_run = 0;  // Counted from 1, over all shards.
  std::uint64_t count = 1;
  bool reproduced = true;         // It failed again when it was replayed.
  std::uint64_t size_before = 0;  // Steps and faults, before and after shrinking.
  std::uint64_t size = 0;
  std::uint64_t choices = 0;  // Context switches and pauses that it needs.
  std::filesystem::path replay;
};

inline constexpr const char* sweep_strategy = "sweep";

// Of several shards, the last in this list speaks for all.
enum class Stop : std::uint8_t {
  runs,
  time,
  failures,
  signal,
  baseline,  // It did not pass.
  error,     // A run could not be judged.
  running,
};

struct Results {
  // Shards of one campaign agree on these.
  run::Description target;
  std::string strategy;
  std::uint64_t seed = 0;

  std::vector<Shard> shards;
  std::string kernel;  // Under the real devices, if there were any.
  double seconds = 0;  // Of the longest shard.
  Stop stopped_by = Stop::running;
  Tally tally;
  std::vector<Discovery> findings;
};

// Joins each to a finding of the same cause, keeping the smaller story, or else adds it.
void add_findings(Results& results, std::span<const Discovery> findings);

// Throws BadInput if `part` belongs to another campaign, or repeats a shard.
void merge(Results& whole, const Results& part);

// Why the results are no pass even without a finding. Empty if the campaign checked what it set out to.
std::string why_incomplete(const Results& results);

// `folder` is where the results are kept. The file names each replay from there as well, so that the folder
// can be moved.
std::string to_json(const Results& results, const std::filesystem::path& folder);
// Writes the results file and coverage.txt into `folder`.
void save_results(const Results& results, const std::filesystem::path& folder);
// Throws BadInput.
Results load_results(const std::filesystem::path& file);

}  // namespace verbstorm::fuzz
