#include "sim/core/units.hpp"
#include "sim/targets/rtrs/yaml.hpp"
#include "tools/verbstorm/campaign.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

struct SweepSettings {
  std::string file;
  std::uint32_t visits = 64;
  CampaignOptions campaign;
  BackendChoice backend;
  Output output;
};

int sweep_scenario(SweepSettings& settings) {
  scenario::TargetSettings target = settings.backend.target_for(scenario::load_scenario(settings.file));
  target.sweep_visits = settings.visits;
  target.rerun_command = [&settings, options = target.options](const std::filesystem::path& file) {
    return settings.backend.rerun_command(file.empty() ? settings.file : file.string(), options);
  };
  settings.backend.prepare_for({&target.scenario.value(), 1}, settings.output);
  return settings.campaign.run(*make_target(target),
                               {.method = fuzz::Method::sweep, .seed = target.options.seed},
                               settings.backend.guest(), settings.output, JsonFormat::each_result);
}

void define_sweep(cli::Command& command) {
  auto& settings = command.make<SweepSettings>();
  command.positional("FILE", "A scenario that passes", settings.file, cli::Command::Need::required);
  command.option("--visits", "N",
                 "How many visits to each point get a fault, for each side and path (default 64)",
                 [&settings](const std::string& text) {
                   settings.visits = static_cast<std::uint32_t>(parse_integer(text, 1, 100'000));
                 });
  settings.campaign.add_options(command);
  settings.backend.add_options(command);
  settings.output.add_options(command);
  command.example("verbstorm sweep scenarios/multipath/two-path-life.yaml");
  command.action([&settings] { return sweep_scenario(settings); });
}

const Subcommand sweep_command("sweep", "Repeat a scenario with each possible fault at each point",
                               define_sweep);

}  // namespace
}  // namespace verbstorm::tools
