#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "sim/core/files.hpp"
#include "sim/core/units.hpp"
#include "sim/scenario/play.hpp"
#include "sim/scenario/yaml.hpp"
#include "tools/verbstorm/backend.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

using scenario::Scenario;
using scenario::Step;

struct SweepSettings {
  std::string file;
  std::uint32_t visits = 64;
  Backend backend;
  Output output;
};

template <typename... Actions>
bool step_is(const Step& step) {
  return (std::holds_alternative<Actions>(step.action) || ...);
}

class Sweep {
 public:
  Sweep(SweepSettings& settings, Scenario scenario)
      : settings_(settings),
        scenario_(std::move(scenario)),
        options_(settings.backend.options_for(scenario_)) {
    // Converging disarms the faults, so nothing after it could be swept.
    scenario_.steps.erase(std::ranges::find_if(scenario_.steps, step_is<scenario::Converge>),
                          scenario_.steps.end());
    scenario_.replay.reset();
    scenario_.seed = options_.seed;
    if (options_.backend == "sim") scenario_.profile = options_.profile;
  }

  void run() {
    run::Options recording = options_;
    recording.visits_per_point = settings_.visits + 1;
    run::Outcome clean = run::run_isolated(scenario_, recording);
    const bool passed = clean.result.verdict == Verdict::pass;
    clean.result.rerun = settings_.backend.rerun_command(settings_.file, options_);
    settings_.output.add(std::move(clean.result));
    if (!passed) return;

    const std::size_t cut_short =
        std::erase_if(clean.visits, [&](const auto& visit) { return visit.nth > settings_.visits; });
    const std::vector<faults::Fault> faults = faults::sweep_faults(clean.visits);
    std::size_t fired = 0;
    for (const faults::Fault& fault : faults) {
      show_progress(fmt::format("{} of {} faults", &fault - faults.data(), faults.size()));
      if (try_fault(fault)) ++fired;
    }
    show_progress("");
    fmt::print(
        "swept {} faults: {}\n", faults.size(),
        fired == faults.size() ? "every one fired" : fmt::format("{} never fired", faults.size() - fired));
    if (cut_short > 0) {
      fmt::print("{} points were swept on their first {} visits only; raise --visits for more\n", cut_short,
                 settings_.visits);
    }
    std::fflush(stdout);
  }

 private:
  // The session must recover before it is closed. A fault in the closing itself needs a run without that.
  bool try_fault(const faults::Fault& fault) {
    Scenario variant = scenario_;
    variant.name = fmt::format("{} {}", scenario_.name, faults::to_string(fault));
    variant.lenient = true;
    variant.faults.push_back(fault);
    const auto closing = std::find_if_not(variant.steps.rbegin(), variant.steps.rend(),
                                          step_is<scenario::Close, scenario::StopServer>);
    variant.steps.insert(closing.base(), {{scenario::WaitIo{}}, {scenario::Converge{}}});
    RunResult result = run::run_isolated(variant, options_).result;
    if (missed(result, fault)) {
      variant.steps = scenario_.steps;
      result = run::run_isolated(variant, options_).result;
    }
    const bool fired = !missed(result, fault) && result.faults_fired > 0;
    if (result.verdict == Verdict::pass && !fired) {
      result.verdict = Verdict::skip;
      result.reason = "the fault never fired";
    }
    record(variant, std::move(result));
    return fired;
  }

  static bool missed(const RunResult& result, const faults::Fault& fault) {
    return result.verdict == Verdict::pass &&
           std::ranges::count(result.trace, describe_unfired(fault), &TraceLine::text) > 0;
  }

  void record(const Scenario& variant, RunResult result) {
    if (result.verdict != Verdict::pass) show_progress("");
    if (result.verdict == Verdict::fail) {
      const std::filesystem::path file = settings_.output.folder_for(variant.name) / "scenario.yaml";
      write_file(file, scenario::to_yaml(variant));
      result.rerun = settings_.backend.rerun_command(file, options_);
    }
    settings_.output.add(std::move(result), Output::Print::unless_passed);
  }

  static void show_progress(const std::string& text) {
    if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\033[K{}", text);
  }

  SweepSettings& settings_;
  Scenario scenario_;
  const run::Options options_;
};

int sweep_scenario(SweepSettings& settings) {
  Scenario loaded = scenario::load_scenario(settings.file);
  settings.output.prepare();
  if (const auto status = settings.backend.enter(settings.output)) return *status;
  Sweep(settings, std::move(loaded)).run();
  return settings.output.finish();
}

void define_sweep(cli::Command& command) {
  auto& settings = command.make<SweepSettings>();
  command.positional("FILE", "A scenario that passes", settings.file, cli::Command::Need::required);
  command.option("--visits", "N",
                 "How many visits to each point get a fault, for each side and path (default 64)",
                 [&settings](const std::string& text) {
                   settings.visits = static_cast<std::uint32_t>(parse_integer(text, 1, 100'000));
                 });
  settings.backend.add_options(command);
  settings.output.add_options(command);
  command.example("verbstorm sweep scenarios/multipath/two-path-life.yaml");
  command.action([&settings] { return sweep_scenario(settings); });
}

const Subcommand sweep_command("sweep", "Repeat a scenario with each possible fault at each point",
                               define_sweep);

}  // namespace
}  // namespace verbstorm::tools
