#pragma once

#include <vector>

#include "fuzz/search/runner.hpp"

namespace verbstorm::fuzz {

// Processes that each make traced runs, one at a time, for as long as a campaign lasts. A case goes to them
// as the text of its file, so they can be forks of this process or live in guests of their own. A case with
// no input stands for the target's baseline.
class Pool {
 public:
  struct Settings {
    std::size_t jobs = 1;
    // If set, a job calls this in place of making runs itself. It has some other process call serve() on its
    // standard input and output, and returns that one's exit status.
    std::function<int()> delegate;
    // Once true, no outcome is believed: the same signal may have reached the run.
    std::function<bool()> interrupted = [] { return false; };
  };

  Pool(run::Target& target, Settings settings);
  ~Pool();

  [[nodiscard]] run::Target& target() const { return target_; }
  [[nodiscard]] bool interrupted() const { return settings_.interrupted(); }

  // Returns every outcome, in order.
  std::unique_ptr<Runner> run_traced(Cases cases, std::size_t jobs);
  // For when only failures matter.
  std::unique_ptr<Runner> search(Cases cases, std::size_t jobs);
  // Nothing, if interrupted.
  std::optional<run::Outcome> run(const run::Case& one);

 private:
  class Job;
  class InOrder;
  using Awaited = std::shared_ptr<std::optional<run::Outcome>>;

  Job* idle_job();
  void collect(Duration patience);

  run::Target& target_;
  Settings settings_;
  std::vector<std::unique_ptr<Job>> jobs_;
};

// A job's other end. Returns at the end of its input.
void serve(const run::Target& target, int input, int output);

}  // namespace verbstorm::fuzz
