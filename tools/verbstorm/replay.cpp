#include <fmt/core.h>

#include <fstream>

#include "fuzz/evidence.hpp"
#include "sim/scenario/yaml.hpp"
#include "tools/verbstorm/backend.hpp"
#include "tools/verbstorm/piped_inputs.hpp"
#include "tools/verbstorm/subcommand.hpp"
#include "tools/verbstorm/variants.hpp"

namespace verbstorm::tools {
namespace {

struct ReplaySettings {
  std::string file;
  std::string defect;
  bool in_process = false;
  Output output;
};

bool debugger_attached() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "TracerPid:") continue;
  status >> word;
  std::string tracer;
  std::ifstream(fmt::format("/proc/{}/comm", word)) >> tracer;
  return tracer.starts_with("gdb") || tracer.starts_with("lldb");
}

scenario::Scenario load_replay(const std::string& path) {
  scenario::Scenario file = scenario::load_scenario(path);
  if (!file.replay) {
    throw BadInput(
        fmt::format("{} holds no recorded schedule; run it with `verbstorm run`, or search its "
                    "interleavings with `verbstorm fuzz`",
                    path));
  }
  try {
    fuzz::replay_options(file);
  } catch (const BadInput& error) {
    throw BadInput(fmt::format("{}: {}", path, error.what()));
  }
  return file;
}

int replay_file(ReplaySettings& settings) {
  scenario::Scenario file = load_replay(settings.file);
  if (!settings.defect.empty()) file.replay->defect = settings.defect;
  settings.output.prepare();
  keep_piped_inputs(settings.output.folder());
  load_defect(file.replay->defect);
  if (settings.in_process || debugger_attached()) {
    run::run_under_debugger(file, fuzz::replay_options(file));
    throw RigBroke(
        fmt::format("the replay diverged: the run passed, where it had found {}", file.replay->kind));
  }

  RunResult result = fuzz::replay(file);
  result.replay = settings.file;
  if (result.verdict == Verdict::error && file.replay->build != build_id()) {
    result.reason +=
        fmt::format(". It was recorded by build {} and this is {}; `verbstorm fuzz {}` searches it afresh",
                    file.replay->build, build_id(), path_word(settings.file));
  }
  settings.output.add(std::move(result));
  return settings.output.finish();
}

void define_replay(cli::Command& command) {
  auto& settings = command.make<ReplaySettings>();
  command.positional("FILE", "A replay file that `fuzz` saved", settings.file, cli::Command::Need::required);
  command.option("--defect", "ID", "Load this defect instead of the one that the file names",
                 settings.defect);
  command.flag("--in-process", "Use no worker, and raise SIGTRAP at the finding (the default under gdb)",
               settings.in_process);
  settings.output.add_options(command);
  command.example(
      "verbstorm replay out/leak-17/replay.yaml\ngdb -ex run --args verbstorm replay "
      "out/leak-17/replay.yaml");
  command.action([&settings] { return replay_file(settings); });
}

const Subcommand replay_command("replay", "Repeat a finding exactly", define_replay);

}  // namespace
}  // namespace verbstorm::tools
