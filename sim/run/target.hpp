#pragma once

#include <bit>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sim/core/coverage.hpp"
#include "sim/run/outcome.hpp"
#include "sim/run/recording.hpp"
#include "sim/run/schedule.hpp"

// All that the search engine knows of what it searches. A target makes inputs, and an input can be run,
// simplified and saved. Inputs never change, and depend only on the target's settings, its baseline and the
// run's number and random bits, so any process can make the same one again.
namespace verbstorm::run {

// What a saved input says of itself.
struct Heading {
  std::string name;
  std::string description;
  std::uint64_t seed = 0;
  std::optional<Recording> recording;
};

class Input;
using InputPtr = std::shared_ptr<const Input>;

// What a run does, apart from how its threads interleave. It must not outlive its target.
class Input {
 public:
  virtual ~Input() = default;

  // Traced, and apart from this process. A crash or a hang is a finding. Throws Failure if no run can be
  // made.
  [[nodiscard]] virtual Outcome run(std::uint64_t seed, const Schedule& schedule) const = 0;

  // Steps and faults together.
  [[nodiscard]] virtual std::size_t size() const = 0;
  // Each is simpler in one way, the boldest cuts first.
  [[nodiscard]] virtual std::vector<InputPtr> simpler() const = 0;

  // The text of a file that people can read, and that Target::load() takes.
  [[nodiscard]] virtual std::string save(const Heading& heading) const = 0;
  // Empty if `verbstorm replay` is the way. `file` is where it was saved, and `kind` what it found.
  // Both are empty for the baseline.
  [[nodiscard]] virtual std::string rerun_command(const std::filesystem::path& file,
                                                  std::string_view kind) const = 0;

  // These two are asked only if the target repeats exactly. The run is made in this process, and ends it at
  // the first error. It returns the trace's hash.
  virtual std::uint64_t run_untraced(std::uint64_t /*seed*/, const Schedule& /*schedule*/,
                                     Observer& /*observer*/) const {
    std::abort();
  }
  [[nodiscard]] virtual Duration wall_clock_limit() const { std::abort(); }
};

// All that decides a run.
struct Case {
  InputPtr input;
  std::uint64_t seed = 1;
  Schedule schedule;
};

// Each way in which the baseline could have gone wrong.
struct Sweep {
  struct Item {
    std::string name;
    // The swept fault is the last of each input's. They are tried in turn until it fires.
    std::vector<InputPtr> inputs;
  };
  std::vector<Item> items;
  std::string caveat;  // What was left out.
};

// Shards of one campaign agree on these.
struct Description {
  std::string scenario;
  std::string backend;  // Empty if only the baseline can tell.
  std::string profile;
  std::string defect;
};

class Target {
 public:
  virtual ~Target() = default;

  [[nodiscard]] virtual Description describe() const = 0;
  // Whether a case decides its run entirely. If not, a failure is repeated before it is trusted.
  [[nodiscard]] virtual bool repeats_exactly() const = 0;
  // Whether each job starts a guest for its runs, so that the campaign stays where it is.
  [[nodiscard]] virtual bool keeps_own_guest() const { return false; }

  // The run that has to pass first, or null if none is needed. learn() gets its outcome.
  [[nodiscard]] virtual InputPtr baseline() const = 0;
  virtual void learn(const Outcome& baseline) = 0;

  // `number` counts the campaign's runs from 0.
  [[nodiscard]] virtual InputPtr generate(std::uint64_t number, std::uint64_t bits) const = 0;
  [[nodiscard]] virtual Sweep sweep() const = 0;
  // Throws BadInput.
  [[nodiscard]] virtual InputPtr load(std::string_view text) const = 0;

  // The last word on each traced run, given in the campaign's own process.
  virtual void judge(RunResult& /*result*/) {}
  [[nodiscard]] virtual std::vector<std::string> closing_remarks() const { return {}; }
  // Lists, with a count of 0, what could have been reached and was not.
  virtual void add_unreached(Coverage& /*coverage*/) const {}
};

// `items` without up to `length` of them, from `start` on.
template <typename Item>
std::vector<Item> without(std::vector<Item> items, std::size_t start, std::size_t length) {
  const auto first = items.begin() + static_cast<std::ptrdiff_t>(start);
  items.erase(first, first + static_cast<std::ptrdiff_t>(std::min(length, items.size() - start)));
  return items;
}

// The cuts of delta debugging (Zeller and Hildebrandt, TSE 2002): each half gone, each quarter, and so on.
template <typename Item>
void offer_cuts(const std::vector<Item>& items, const auto& offer) {
  for (std::size_t length = std::bit_floor(items.size()); length > 0; length /= 2) {
    for (std::size_t start = 0; start < items.size(); start += length) offer(without(items, start, length));
  }
}

}  // namespace verbstorm::run
