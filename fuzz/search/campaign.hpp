#pragma once

#include "fuzz/search/pool.hpp"
#include "fuzz/search/results.hpp"

// The search engine. It sweeps or fuzzes any run::Target, and knows none by name.
//
// It keeps three things true. A case depends only on the seed, its number and the baseline, so the jobs and
// shards do not change what is run. The folder holds the results so far at all times. And a failure is either
// repeated before it is shown, or says that it was not.
namespace verbstorm::fuzz {

enum class Method : std::uint8_t { fuzz, sweep };

struct Plan {
  Method method = Method::fuzz;
  std::uint64_t seed = 1;
  Shard shard;
  Pool::Settings pool;
  std::string build;
  std::filesystem::path folder;

  // For fuzzing.
  std::string strategy = run::Schedule{}.strategy;
  std::uint64_t runs = UINT64_MAX;  // Of all shards together.
  Duration time = never;
  std::uint64_t max_failures = UINT64_MAX;
  bool until_one_repeats = false;
  std::uint64_t shrink_runs = 0;
};

class Listener {
 public:
  virtual ~Listener() = default;
  // Each line replaces the last.
  virtual void progress(const std::string& line) = 0;
  // Where take() will save the next result of this name.
  virtual std::filesystem::path folder_for(const std::string& name) = 0;
  // Gets the baseline, every run of a sweep, and each new cause. A routine result is not worth printing.
  virtual void take(RunResult result, bool routine) = 0;
  virtual void say(const std::string& line) = 0;
};

// To be saved first of all, so that a campaign that is killed does not leave an earlier one's results as its
// own.
Results before_any_run(const run::Target& target, const Plan& plan);

Results run_campaign(run::Target& target, const Plan& plan, Listener& listener);

}  // namespace verbstorm::fuzz
