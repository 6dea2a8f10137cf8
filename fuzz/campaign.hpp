#pragma once

#include <map>

#include "fuzz/results.hpp"
#include "fuzz/search.hpp"

namespace verbstorm::fuzz {

struct Plan {
  std::optional<scenario::Scenario> scenario;  // Without one, each run generates its own.
  run::Options options;                        // Its seed decides each run's.
  bool fixed_profile = false;                  // Otherwise a generated scenario chooses.
  std::string build;
  Shard shard;
  int jobs = 1;
  std::uint64_t runs = UINT64_MAX;  // Of all shards together.
  Duration time = Duration::max();
  std::uint64_t max_failures = UINT64_MAX;
  std::uint64_t shrink_runs = 0;
  std::filesystem::path folder;
};

// Run `number` of the campaign, counted from 0.
Trial make_trial(const Plan& plan, std::uint64_t number);

// To be saved first of all, so that a campaign that is killed does not leave an earlier one's results as its
// own.
Results before_any_run(const Plan& plan);

// Searches, and shrinks and saves what it finds. The folder holds the results so far at all times.
class Campaign {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual bool interrupted() = 0;
    virtual void progress(const Results& results, std::string_view doing) = 0;
    // A cause that is new. Its file lies in the folder named result.scenario, and holds a schedule if
    // `exact`.
    virtual void found(RunResult result, bool exact) = 0;
  };

  Campaign(Plan plan, Listener& listener);
  Results run();

 private:
  std::string reason_to_stop(const Search& search) const;
  void take(Hit hit);
  void count_again(const std::string& cause, std::uint64_t number);
  std::string investigate(Hit hit, std::uint64_t number);
  void update(const Search& search);

  Plan plan_;
  Listener& listener_;
  Results results_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::uint64_t failures_ = 0;
  std::map<std::string, std::string> causes_;  // By Symptom::identity().
};

}  // namespace verbstorm::fuzz
