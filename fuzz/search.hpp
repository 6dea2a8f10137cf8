#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "fuzz/symptom.hpp"
#include "fuzz/tally.hpp"
#include "sim/scenario/run/run.hpp"

namespace verbstorm::fuzz {

// All that decides a run.
struct Trial {
  scenario::Scenario scenario;
  run::Options options;
};

// Numbered trials. `make` is called in whichever process runs one.
struct Trials {
  std::uint64_t count = 0;
  std::function<Trial(std::uint64_t index)> make;
};

// A trial that ended in an error.
struct Hit {
  std::uint64_t index = 0;
  Symptom symptom;
  std::optional<RunResult> result;  // The whole story, if the trial was traced.
};

// Runs trials in order, and goes on after each hit.
class Search {
 public:
  virtual ~Search() = default;

  // Returns nothing if the trials have run out, or after about `patience`. Throws what broke the rig.
  virtual std::optional<Hit> next(Duration patience) = 0;
  [[nodiscard]] virtual bool finished() const = 0;
  [[nodiscard]] virtual Tally tally() const = 0;
};

// In the simulator: `jobs` workers run trials untraced, each until one fails.
std::unique_ptr<Search> search_in_batches(Trials trials, int jobs);
// On real devices, where a failure may not come twice: each trial is traced, in a worker of its own.
std::unique_ptr<Search> search_one_by_one(Trials trials);

inline std::unique_ptr<Search> start_search(const std::string& backend, Trials trials, int jobs) {
  return backend == "sim" ? search_in_batches(std::move(trials), jobs) : search_one_by_one(std::move(trials));
}

}  // namespace verbstorm::fuzz
