#include "sim/targets/rtrs/search/target.hpp"

#include <fmt/core.h>

#include "sim/interpose/describe.hpp"
#include "sim/targets/rtrs/referee/transitions.hpp"
#include "sim/targets/rtrs/run/execute.hpp"
#include "sim/targets/rtrs/search/draw_fault.hpp"
#include "sim/targets/rtrs/search/generator.hpp"
#include "sim/targets/rtrs/search/simplify.hpp"
#include "sim/targets/rtrs/yaml.hpp"

namespace verbstorm::scenario {
namespace {

class ScenarioInput final : public run::Input {
 public:
  ScenarioInput(const TargetSettings& settings, Scenario scenario, std::uint32_t visits = 0)
      : settings_(settings), scenario_(std::move(scenario)), visits_(visits) {}

  [[nodiscard]] Outcome run(std::uint64_t seed, const run::Schedule& schedule) const override {
    return run_isolated(scenario_, options(seed, schedule));
  }
  std::uint64_t run_untraced(std::uint64_t seed, const run::Schedule& schedule,
                             Observer& observer) const override {
    return execute(scenario_, options(seed, schedule), observer, false).trace_hash;
  }
  [[nodiscard]] Duration wall_clock_limit() const override {
    return scenario::wall_clock_limit(scenario_, settings_.options);
  }

  [[nodiscard]] std::size_t size() const override { return size_of(scenario_); }
  [[nodiscard]] std::vector<run::InputPtr> simpler() const override {
    std::vector<run::InputPtr> all;
    for (Scenario& each : scenario::simpler(scenario_))
      all.push_back(std::make_shared<ScenarioInput>(settings_, std::move(each)));
    return all;
  }

  [[nodiscard]] std::string save(const run::Heading& heading) const override {
    Scenario file = scenario_;
    file.name = heading.name;
    file.description = heading.description;
    file.seed = heading.seed;
    file.replay = heading.recording;
    if (settings_.options.backend != Backend::sim) file.profile.clear();
    return to_yaml(file);
  }
  [[nodiscard]] std::string rerun_command(const std::filesystem::path& file,
                                          std::string_view /*kind*/) const override {
    return settings_.rerun_command(file);
  }

 private:
  [[nodiscard]] Options options(std::uint64_t seed, const run::Schedule& schedule) const {
    const Options& given = settings_.options;
    return {given.backend, scenario_.profile.empty() ? given.profile : scenario_.profile,
            given.defect,  seed,
            schedule,      visits_};
  }

  const TargetSettings& settings_;
  Scenario scenario_;
  std::uint32_t visits_;
};

// Only the simulator can pull a device as hardware does.
void soften_removals(Steps& steps) {
  for (Step& step : steps) {
    if (auto* change = std::get_if<NetworkChange>(&step.action)) change->hardware = false;
    if (auto* repeat = std::get_if<Repeat>(&step.action)) soften_removals(repeat->steps);
    if (auto* parallel = std::get_if<Parallel>(&step.action))
      std::ranges::for_each(parallel->branches, soften_removals);
  }
}

template <typename... Actions>
bool step_is(const Step& step) {
  return (std::holds_alternative<Actions>(step.action) || ...);
}

// "client CONNECTED>CLOSING" enters "client CLOSING".
std::string state_entered(const std::string& transition) {
  return transition.substr(0, transition.find(' ') + 1) + transition.substr(transition.find('>') + 1);
}

class ScenarioTarget final : public run::Target {
 public:
  explicit ScenarioTarget(TargetSettings settings) : settings_(std::move(settings)) {
    if (!settings_.scenario) return;
    given_ = *settings_.scenario;
    given_.profile = settings_.options.profile;
    // Converging disarms the faults, so nothing after it could be swept.
    if (settings_.sweep_visits > 0)
      given_.steps.erase(std::ranges::find_if(given_.steps, step_is<Converge>), given_.steps.end());
    lenient_ = lenient(given_);
  }

  [[nodiscard]] run::Description describe() const override {
    const Options& options = settings_.options;
    return {given_.name, std::string(name(options.backend)), settings_.fixed_profile ? options.profile : "",
            options.defect};
  }
  [[nodiscard]] bool repeats_exactly() const override { return settings_.options.backend == Backend::sim; }

  [[nodiscard]] run::InputPtr baseline() const override {
    if (settings_.sweep_visits == 0) return nullptr;
    return std::make_shared<ScenarioInput>(settings_, given_, settings_.sweep_visits + 1);
  }
  void learn(const Outcome& baseline) override { visits_ = baseline.processes.front().visits; }

  [[nodiscard]] run::InputPtr generate(std::uint64_t /*number*/, std::uint64_t bits) const override {
    if (lenient_) return lenient_;
    Scenario drawn = scenario::generate(bits);
    if (settings_.fixed_profile) drawn.profile = settings_.options.profile;
    if (!repeats_exactly()) soften_removals(drawn.steps);
    return lenient(std::move(drawn));
  }

  [[nodiscard]] run::Sweep sweep() const override {
    run::Sweep sweep;
    std::vector<faults::Visit> visits = visits_;
    if (const auto cut_short =
            std::erase_if(visits, [&](const auto& visit) { return visit.nth > settings_.sweep_visits; })) {
      sweep.caveat = fmt::format("{} points are swept on their first {} visits only; raise --visits for more",
                                 cut_short, settings_.sweep_visits);
    }
    for (const faults::Fault& fault : faults::sweep_faults(visits)) {
      // The session must recover before it is closed. A fault in the closing itself needs a run without that.
      Scenario plain = given_;
      plain.faults.push_back(fault);
      Scenario recovering = plain;
      Steps& steps = recovering.steps;
      steps.insert(std::find_if_not(steps.rbegin(), steps.rend(), step_is<Close, StopServer>).base(),
                   {{WaitIo{}}, {Converge{}}});
      sweep.items.push_back({fmt::format("{} {}", given_.name, to_string(fault)),
                             {lenient(std::move(recovering)), lenient(std::move(plain))}});
    }
    return sweep;
  }

  [[nodiscard]] run::InputPtr load(std::string_view text) const override {
    return std::make_shared<ScenarioInput>(settings_, parse_scenario(text, given_.file.where));
  }

  void add_unreached(Coverage& coverage) const override {
    if (coverage.empty()) return;  // Only untraced runs keep any.
    for (const faults::Fault& fault : drawable_faults())
      coverage["fault"].try_emplace(std::string(interpose::CoverageName(fault).text()));
    for (const LegalTransition& transition : legal_transitions())
      coverage["transition"].try_emplace(std::string(transition.text));
    for (const auto& [transition, count] : coverage["transition"])
      coverage["state"][state_entered(transition)] += count;
  }

 private:
  [[nodiscard]] run::InputPtr lenient(Scenario scenario) const {
    scenario.lenient = true;
    return std::make_shared<ScenarioInput>(settings_, std::move(scenario));
  }

  TargetSettings settings_;
  Scenario given_;
  run::InputPtr lenient_;  // Null if scenarios are generated.
  std::vector<faults::Visit> visits_;
};

}  // namespace

std::unique_ptr<run::Target> make_target(TargetSettings settings) {
  return std::make_unique<ScenarioTarget>(std::move(settings));
}

}  // namespace verbstorm::scenario
