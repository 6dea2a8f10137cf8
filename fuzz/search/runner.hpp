#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "fuzz/search/tally.hpp"
#include "sim/run/target.hpp"

namespace verbstorm::fuzz {

// Numbered cases. `make` may be called in any process, and more than once.
struct Cases {
  std::uint64_t count = 0;
  std::function<run::Case(std::uint64_t index)> make;
};

struct Ended {
  std::uint64_t index = 0;
  run::Outcome outcome;
};

// Starts cases in order, and goes on after a failure. Destroying it gives up the runs under way.
class Runner {
 public:
  virtual ~Runner() = default;

  // Returns nothing if the cases have run out, or after about `patience`. Throws what broke the rig.
  virtual std::optional<Ended> next(Duration patience) = 0;
  // Starts no more cases.
  virtual void wind_down() = 0;
  [[nodiscard]] virtual bool finished() const = 0;
  // What the outcomes from next() leave out.
  [[nodiscard]] virtual Tally unreported() const { return {}; }
};

// For a target that repeats exactly: `jobs` workers run cases untraced, each until one fails. Only failures
// are returned, with no more than the kind, message and site of their error.
std::unique_ptr<Runner> run_in_batches(Cases cases, std::size_t jobs);

}  // namespace verbstorm::fuzz
