#include <fmt/core.h>

#include "fuzz/search.hpp"
#include "sim/core/failure.hpp"

namespace verbstorm::fuzz {
namespace {

class OneByOne final : public Search {
 public:
  explicit OneByOne(Trials trials) : trials_(std::move(trials)) {}

  std::optional<Hit> next(Duration /*patience*/) override {
    if (finished()) return std::nullopt;
    const std::uint64_t index = tally_.runs;
    const Trial trial = trials_.make(index);
    RunResult result = run::run_isolated(trial.scenario, trial.options).result;
    if (result.verdict == Verdict::skip && trial.options.abandoned && trial.options.abandoned())
      return std::nullopt;
    ++tally_.runs;
    tally_.faults_fired += result.faults_fired;
    if (result.verdict == Verdict::error)
      throw RigBroke(fmt::format("in run {}: {}", index + 1, result.reason));
    if (result.verdict == Verdict::skip && ++tally_.skipped == tally_.runs && result.device.empty()) {
      throw CannotRun(result.reason);
    }
    const Finding* error = first_error(result);
    if (error == nullptr) return std::nullopt;
    return Hit{index, Symptom::of(*error), std::move(result)};
  }

  [[nodiscard]] bool finished() const override { return tally_.runs >= trials_.count; }
  [[nodiscard]] Tally tally() const override { return tally_; }

 private:
  Trials trials_;
  Tally tally_;
};

}  // namespace

std::unique_ptr<Search> search_one_by_one(Trials trials) {
  return std::make_unique<OneByOne>(std::move(trials));
}

}  // namespace verbstorm::fuzz
