#include "sim/targets/rtrs/yaml.hpp"
#include "tools/verbstorm/campaign.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

struct FuzzSettings {
  std::string file;
  fuzz::Plan plan;
  CampaignOptions campaign;
  BackendChoice backend;
  Output output;
};

int fuzz_scenarios(FuzzSettings& settings) {
  scenario::TargetSettings target = settings.backend.target_for(
      settings.file.empty() ? std::nullopt : std::optional(scenario::load_scenario(settings.file)));
  if (target.scenario) {
    if (const auto reason = why_skipped(*target.scenario, target.options.backend, target.options.profile))
      throw CannotRun(*reason);
  }
  const bool simulated = target.options.backend == Backend::sim;
  target.rerun_command = [&](const std::filesystem::path& file) {
    return simulated ? "" : "verbstorm fuzz " + path_word(file) + settings.backend.words();
  };
  fuzz::Plan& plan = settings.plan;
  plan.seed = target.options.seed;
  plan.runs = simulated ? 10'000 : 20;
  plan.max_failures = simulated ? 25 : 3;
  plan.shrink_runs = simulated ? 3000 : 12;
  settings.backend.prepare_for(
      std::span(target.scenario ? &*target.scenario : nullptr, target.scenario ? 1 : 0), settings.output);
  return settings.campaign.run(*make_target(std::move(target)), plan, settings.backend.guest(),
                               settings.output, JsonFormat::campaign);
}

void define_fuzz(cli::Command& command) {
  auto& settings = command.make<FuzzSettings>();
  command.positional("FILE", "Search this scenario's interleavings instead of generating scenarios",
                     settings.file, cli::Command::Need::optional);
  settings.campaign.add_fuzz_options(
      command, {"10000, or 20 on real devices", "25, or 3 on real devices", "3000, or 12 on real devices"});
  command.choice("--strategy", {std::begin(sched::strategy_names), std::end(sched::strategy_names)},
                 "How schedules are searched (default portfolio)", settings.plan.strategy);
  settings.campaign.add_options(command);
  settings.backend.add_options(command);
  settings.output.add_campaign_options(command);
  command.example(
      "verbstorm fuzz --time 30s --jobs 2\nverbstorm fuzz scenarios/connect/cq-qp-race.yaml --runs 5000");
  command.action([&settings] { return fuzz_scenarios(settings); });
}

const Subcommand fuzz_command("fuzz", "Search for races and shrink what is found", define_fuzz);

}  // namespace
}  // namespace verbstorm::tools
