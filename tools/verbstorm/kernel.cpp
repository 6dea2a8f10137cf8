#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/core/units.hpp"
#include "sim/targets/kernel/search/definition.hpp"
#include "sim/targets/kernel/search/target.hpp"
#include "tools/verbstorm/campaign.hpp"
#include "tools/verbstorm/piped_inputs.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

struct KernelSettings {
  std::string target;
  kernel::Case base;
  ModuleChoice modules;
  std::optional<std::uint64_t> seed;
  bool sweep = false;
  bool fuzz = false;
  CampaignOptions campaign;
  Output output;
};

std::string command_for(const KernelSettings& settings) {
  const kernel::Case& base = settings.base;
  std::string command =
      "verbstorm kernel " + path_word(lasting_name(settings.target)) + settings.modules.words();
  if (!base.changes.defect.empty()) command += " --defect " + base.changes.defect;
  if (!settings.base.kernel.empty()) command += " --kernel " + path_word(settings.base.kernel);
  if (base.time_scale != kernel::Case{}.time_scale)
    command += fmt::format(" --time-scale {}", base.time_scale);
  return command;
}

int test_modules(KernelSettings& settings) {
  settings.campaign.check(settings.sweep, settings.fuzz);
  if (settings.seed && !settings.fuzz) throw BadInput("--seed goes with --fuzz");
  settings.base.target = kernel::load_definition(settings.target);
  settings.output.prepare();
  keep_piped_inputs(settings.output.folder());
  settings.base.changes = settings.modules.changes(settings.base.changes.defect);
  const std::uint64_t seed = settings.seed.value_or(1);
  const std::unique_ptr<run::Target> target =
      make_target(kernel::TargetSettings{settings.base, command_for(settings), seed, settings.fuzz});
  if (settings.sweep || settings.fuzz) {
    const fuzz::Plan sweep{.method = fuzz::Method::sweep, .seed = seed};
    const fuzz::Plan search{.seed = seed, .strategy = "delays", .runs = 200, .shrink_runs = 6};
    return settings.campaign.run(*target, settings.sweep ? sweep : search, {}, settings.output,
                                 JsonFormat::each_result);
  }
  settings.output.discard_earlier_reports();
  RunResult result = target->baseline()->run(seed, {}).result;
  result.rerun = target->baseline()->rerun_command({}, {});
  settings.output.add(std::move(result));
  return settings.output.finish();
}

void define_kernel(cli::Command& command) {
  auto& settings = command.make<KernelSettings>();
  command.positional("TARGET",
                     fmt::format("{}, or a YAML file of your own", fmt::join(kernel::target_names(), ", ")),
                     settings.target, cli::Command::Need::required);
  command.repeated_option(
      "--fault", "SPEC", "Inject this fault: at=rdma_resolve_route,nth=2,fail=ENETUNREACH",
      [&](const std::string& spec) { settings.base.faults.push_back(kernel::parse_fault(spec)); });
  command.option("--steps", "LIST", "What a run does (default connect,io,reconnect,io,disconnect)",
                 [&](const std::string& words) { settings.base.steps = kernel::parse_steps(words); });
  command.flag("--sweep", "After a clean run, try each fault that could have struck it", settings.sweep);
  command.flag("--fuzz", "Search faults, holds and their combinations, and shrink each failure",
               settings.fuzz);
  command.option("--seed", "N", "Decides what --fuzz tries (default 1)",
                 [&](const std::string& text) { settings.seed = parse_integer(text, 0, INT64_MAX); });
  settings.campaign.add_fuzz_options(command, {"200", "no limit", "6"});
  settings.campaign.add_options(command);
  settings.modules.add_options(command);
  command.option("--defect", "ID",
                 "Put a historical bug back into the module; see `verbstorm defects --kernel`",
                 settings.base.changes.defect);
  command.option("--kernel", "DIR", "Boot the guest with the kernel that was built in DIR",
                 settings.base.kernel);
  command.option("--time-scale", "N", "Make the modules' waits N times shorter (default 10)",
                 [&](const std::string& text) {
                   settings.base.time_scale =
                       static_cast<int>(parse_integer(text, 1, kernel::largest_time_scale));
                 });
  settings.output.add_options(command);
  command.example(
      "verbstorm kernel rnbd --fault at=rdma_resolve_route,nth=2,fail=ENETUNREACH\n"
      "verbstorm kernel rnbd --patch my-change.patch --fuzz --time 10m\n"
      "verbstorm kernel my-target.yaml --module my-driver.ko --sweep");
  command.action([&] { return test_modules(settings); });
}

const Subcommand kernel_command("kernel", "Put faults and checks on unmodified kernel modules",
                                define_kernel);

}  // namespace
}  // namespace verbstorm::tools
