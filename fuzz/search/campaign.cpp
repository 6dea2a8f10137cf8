#include "fuzz/search/campaign.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/search/discoveries.hpp"
#include "sim/core/failure.hpp"
#include "sim/core/random.hpp"

namespace verbstorm::fuzz {
namespace {

using namespace std::chrono_literals;

class Campaign {
 public:
  Campaign(run::Target& target, const Plan& plan, Listener& listener)
      : target_(target),
        plan_(plan),
        listener_(listener),
        pool_(target, plan.pool),
        results_(before_any_run(target, plan)),
        discoveries_(pool_, plan, listener, results_) {}

  Results run() {
    try {
      if (pass_baseline()) plan_.method == Method::sweep ? sweep() : fuzz();
    } catch (const Failure& failure) {
      if (failure.status() != ExitStatus::rig_broke) throw;
      stop_ = Stop::error;
      if (!pool_.interrupted())
        listener_.take({.scenario = "campaign", .verdict = Verdict::error, .reason = failure.what()}, false);
    }
    results_.stopped_by = pool_.interrupted() && stop_ != Stop::runs ? Stop::signal : stop_;
    if (results_.stopped_by == Stop::runs && broken_) results_.stopped_by = Stop::error;
    std::ranges::sort(results_.findings, {}, &Discovery::first_run);
    save();
    for (const std::string& line : target_.closing_remarks()) listener_.say(line);
    return results_;
  }

 private:
  bool pass_baseline() {
    const run::InputPtr input = target_.baseline();
    if (!input) return true;
    listener_.progress("the first run");
    std::optional<run::Outcome> outcome = pool_.run({.seed = plan_.seed});
    if (!outcome) return false;
    const Verdict verdict = outcome->result.verdict;
    if (verdict == Verdict::pass) target_.learn(*outcome);
    if (results_.target.backend.empty()) results_.target.backend = outcome->result.backend;
    results_.kernel = outcome->result.kernel;
    outcome->result.rerun = input->rerun_command({}, {});
    listener_.take(std::move(outcome->result), false);
    if (verdict == Verdict::pass) return true;
    if (verdict != Verdict::skip) listener_.say("it has to pass as it is before more faults can be tried");
    stop_ = Stop::baseline;
    return false;
  }

  void fuzz() {
    if (!target_.repeats_exactly()) {
      listener_.say(
          fmt::format("fuzzing with seed {}. This is not fully deterministic: the seed decides the "
                      "faults, and the machine decides the rest",
                      plan_.seed));
    }
    const auto make = [this](std::uint64_t index) {
      const std::uint64_t bits = mix(mix(plan_.seed, 'c'), plan_.shard.run(index));
      return run::Case{target_.generate(plan_.shard.run(index), bits),
                       bits >> 32,
                       {.strategy = plan_.strategy, .pauses = bits % 4 != 0}};
    };
    drive(*pool_.search({plan_.shard.share_of(plan_.runs), make}, plan_.pool.jobs), [&](Ended ended) {
      RunResult& result = ended.outcome.result;
      count(result);
      if (result.verdict == Verdict::fail) {
        discoveries_.take({make(ended.index), std::move(result)}, plan_.shard.run(ended.index));
        if (++failures_ >= plan_.max_failures || (plan_.until_one_repeats && discoveries_.any_repeated()))
          stop_ = Stop::failures;
      } else if (result.verdict == Verdict::error) {
        result.scenario = fmt::format("run {}", plan_.shard.run(ended.index) + 1);
        listener_.take(std::move(result), false);
        stop_ = Stop::error;
      } else if (returned_.skipped == returned_.runs && result.device.empty()) {
        throw CannotRun(result.reason);
      }
    });
  }

  void sweep() {
    const run::Sweep sweep = target_.sweep();
    // By name, since on real devices each shard's baseline may list the faults a little differently.
    std::vector<std::size_t> left;
    for (std::size_t at = 0; at < sweep.items.size(); ++at) {
      if (std::hash<std::string>()(sweep.items[at].name) % plan_.shard.count == plan_.shard.index)
        left.push_back(at);
    }
    goal_ = fmt::format(" of {}", left.size());
    listener_.say(fmt::format("sweeping {} faults, one run for each", left.size()));
    if (!sweep.caveat.empty()) listener_.say(sweep.caveat);
    for (std::size_t attempt = 0; attempt == 0 || (!left.empty() && stop_ == Stop::runs); ++attempt)
      left = try_faults(sweep, left, attempt);
  }

  // Returns those that did not fire, and have another input to try.
  std::vector<std::size_t> try_faults(const run::Sweep& sweep, const std::vector<std::size_t>& numbers,
                                      std::size_t attempt) {
    const auto make = [&](std::uint64_t index) {
      return run::Case{sweep.items[numbers[index]].inputs[attempt], plan_.seed};
    };
    std::vector<std::size_t> missed;
    stop_ = Stop::running;
    drive(*pool_.run_traced({numbers.size(), make}, plan_.pool.jobs), [&](Ended ended) {
      const std::size_t number = numbers[ended.index];
      RunResult& result = ended.outcome.result;
      result.scenario = sweep.items[number].name;
      if (result.verdict == Verdict::pass && !ended.outcome.fired.back()) {
        if (attempt + 1 < sweep.items[number].inputs.size()) return missed.push_back(number);
        result.verdict = Verdict::skip;
        result.reason = "the fault never fired: this run took another way than the first";
      }
      count(result);
      if (result.verdict == Verdict::fail)
        return discoveries_.take({make(ended.index), std::move(result)}, number);
      broken_ |= result.verdict == Verdict::error;
      const bool routine = result.verdict == Verdict::pass;
      listener_.take(std::move(result), routine);
    });
    return missed;
  }

  // Leaves stop_ as it is if interrupted.
  void drive(Runner& runner, const std::function<void(Ended)>& take) {
    constexpr double seconds_between_saves = 10;
    bool out_of_time = false;
    for (double saved_at = 0; stop_ == Stop::running && !pool_.interrupted();) {
      std::optional<Ended> ended = runner.next(100ms);
      unreported_ = runner.unreported();
      if (ended) take(std::move(*ended));
      update();
      if (!out_of_time && results_.tally.runs > 0 &&
          std::chrono::steady_clock::now() - start_ >= plan_.time) {
        out_of_time = true;
        runner.wind_down();
      }
      if (runner.finished() && stop_ == Stop::running) stop_ = out_of_time ? Stop::time : Stop::runs;
      if (results_.seconds > saved_at + seconds_between_saves) {
        saved_at = results_.seconds;
        save();
      }
      listener_.progress(fmt::format("{}{} runs, {:.1f}/s, {} found", results_.tally.runs, goal_,
                                     static_cast<double>(results_.tally.runs) / results_.seconds,
                                     results_.findings.size()));
    }
    unreported_ = runner.unreported();
  }

  void count(const RunResult& result) {
    ++returned_.runs;
    returned_.skipped += result.verdict == Verdict::skip ? 1 : 0;
    returned_.faults_fired += result.faults_fired;
    if (result.verdict == Verdict::pass && target_.repeats_exactly())
      returned_.trace_digest += mix(result.seed, result.trace_hash);
    if (!result.kernel.empty()) results_.kernel = result.kernel;
    update();
  }

  void update() {
    results_.tally = unreported_;
    results_.tally += returned_;
    results_.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  void save() {
    update();
    target_.add_unreached(results_.tally.coverage);
    save_results(results_, plan_.folder);
  }

  run::Target& target_;
  const Plan& plan_;
  Listener& listener_;
  Pool pool_;
  Results results_;
  Discoveries discoveries_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Tally returned_;
  Tally unreported_;
  Stop stop_ = Stop::running;
  std::uint64_t failures_ = 0;
  bool broken_ = false;  // A run of the sweep could not be judged.
  std::string goal_;
};

}  // namespace

Results before_any_run(const run::Target& target, const Plan& plan) {
  return {.target = target.describe(),
          .strategy = plan.method == Method::sweep ? sweep_strategy : plan.strategy,
          .seed = plan.seed,
          .shards = {plan.shard}};
}

Results run_campaign(run::Target& target, const Plan& plan, Listener& listener) {
  return Campaign(target, plan, listener).run();
}

}  // namespace verbstorm::fuzz
