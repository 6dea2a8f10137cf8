#include <fmt/core.h>

#include <algorithm>

#include "sim/guest/guest.hpp"
#include "sim/targets/kernel/onlooker.hpp"
#include "sim/targets/rtrs/kernel_limits.hpp"
#include "sim/targets/rtrs/yaml.hpp"
#include "tools/verbstorm/backend.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

namespace fs = std::filesystem;

struct RunSettings {
  std::vector<std::string> places;
  BackendChoice backend;
  Output output;
};

// Hidden files are left out, since editors and archivers leave them about, and so is the output folder.
std::vector<fs::path> scenario_files(const fs::path& place, const fs::path& out) {
  std::error_code error;
  if (!fs::is_directory(place, error)) return {place};
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(place, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code missing;
    if (entry->path().filename().string().starts_with('.') || fs::equivalent(entry->path(), out, missing)) {
      entry.disable_recursion_pending();
    } else if (has_scenario_extension(entry->path()) && !entry->is_directory()) {
      files.push_back(entry->path());
    }
  }
  if (error) throw BadInput(fmt::format("cannot read all of {}: {}", place.string(), error.message()));
  if (files.empty()) throw BadInput(fmt::format("{} holds no .yaml file", place.string()));
  std::ranges::sort(files);
  return files;
}

// Every file that is wrong is named, and none is run.
std::vector<std::pair<fs::path, scenario::Scenario>> load_all(const RunSettings& settings) {
  std::vector<std::pair<fs::path, scenario::Scenario>> loaded;
  std::string errors;
  for (const std::string& place : settings.places) {
    for (const fs::path& file : scenario_files(place, settings.output.folder())) {
      try {
        loaded.emplace_back(file, scenario::load_scenario(file));
      } catch (const BadInput& error) {
        errors += (errors.empty() ? "" : "\n") + std::string(error.what());
      }
    }
  }
  if (!errors.empty()) throw BadInput(errors);
  return loaded;
}

// The results that the guest had were lost with it.
int report_panic(RunSettings& settings, const std::vector<std::pair<fs::path, scenario::Scenario>>& loaded,
                 const RunResult& panic) {
  for (const auto& [file, scenario] : loaded) {
    const scenario::Options options = settings.backend.options_for(scenario);
    RunResult result =
        scenario.name == panic.scenario
            ? panic
            : RunResult{.scenario = scenario.name,
                        .verdict = Verdict::error,
                        .reason = "it has no result, since the kernel panicked in " + panic.scenario};
    result.backend = name(options.backend);
    result.seed = options.seed;
    result.rerun = settings.backend.rerun_command(file, options);
    settings.output.add(std::move(result));
  }
  return settings.output.finish();
}

int run_scenarios(RunSettings& settings) {
  const auto loaded = load_all(settings);
  settings.output.prepare();
  std::vector<scenario::Scenario> scenarios;
  scenarios.reserve(loaded.size());
  for (const auto& each : loaded) scenarios.push_back(each.second);
  settings.backend.prepare_for(scenarios, settings.output);
  try {
    if (const auto status = settings.backend.enter(settings.output)) return *status;
  } catch (const host::GuestPanicked& panic) {
    std::optional<RunResult> result = kernel::result_of_panic(panic.journal, scenario::kernel_modules());
    if (!result) throw;
    return report_panic(settings, loaded, *result);
  }
  for (const auto& [file, scenario] : loaded) {
    const scenario::Options options = settings.backend.options_for(scenario);
    RunResult result = scenario::run_isolated(scenario, options).result;
    result.rerun = settings.backend.rerun_command(file, options);
    settings.output.add(std::move(result));
  }
  return settings.output.finish();
}

void define_run(cli::Command& command) {
  auto& settings = command.make<RunSettings>();
  command.positionals("FILE_OR_FOLDER", "Scenario files, or folders to search for them", settings.places,
                      cli::Command::Need::required);
  settings.backend.add_options(command);
  settings.output.add_options(command);
  command.example(
      "verbstorm run scenarios/connect\nverbstorm run scenarios/removal/device-removal.yaml --backend rxe");
  command.action([&settings] { return run_scenarios(settings); });
}

const Subcommand run_command("run", "Run scenarios", define_run);

}  // namespace
}  // namespace verbstorm::tools
