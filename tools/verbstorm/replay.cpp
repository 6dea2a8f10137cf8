#include <fmt/core.h>

#include <csignal>
#include <fstream>

#include "fuzz/search/repeat.hpp"
#include "sim/input/text.hpp"
#include "sim/targets/kernel/search/target.hpp"
#include "sim/targets/program/processes.hpp"
#include "sim/targets/program/search/finding_file.hpp"
#include "sim/targets/program/search/target.hpp"
#include "sim/targets/rtrs/yaml.hpp"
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
  bool gdb = false;
  GuestChoice guest;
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

// Gets to the build and the machine that the finding needs, as GuestChoice::move_to_guest() does.
std::optional<int> enter(ReplaySettings& settings, const run::Target& target) {
  if (target.repeats_exactly() && !settings.guest.words().empty())
    throw BadInput("--host and --kernel are for a finding from real devices");
  if (!target.repeats_exactly() && settings.in_process)
    throw BadInput("--in-process is for a finding from the simulator");
  settings.output.prepare();
  keep_piped_inputs(settings.output.folder());
  load_defect(target.describe().defect);
  return target.repeats_exactly() ? std::nullopt : settings.guest.move_to_guest(settings.output);
}

int repeat(ReplaySettings& settings, run::Target& target, const run::Heading& heading, std::string_view text,
           bool is_program) {
  const run::Recording& recording = heading.recording.value();
  RunResult result = fuzz::replay(target, *target.load(text), heading.seed, recording);
  if (!heading.name.empty()) result.scenario = heading.name;
  result.replay = settings.file;
  if (result.verdict == Verdict::error && target.repeats_exactly() && recording.build != build_id()) {
    result.reason += fmt::format(
        ". It was recorded by build {} and this is {}; `{}` searches it afresh", recording.build, build_id(),
        is_program ? "verbstorm exec --fuzz" : "verbstorm fuzz " + path_word(settings.file));
  }
  settings.output.add(std::move(result));
  return settings.output.finish();
}

// Empty if the replay diverges, which the next one will say.
std::optional<Finding> finding_to_debug(run::Target& target, const run::Heading& heading,
                                        std::string_view text) {
  const RunResult result = fuzz::replay(target, *target.load(text), heading.seed, heading.recording.value());
  const Finding* error = first_error(result);
  if (error == nullptr) return {};
  Finding finding = *error;
  if (finding.process.empty() && !result.trace.empty()) finding.process = result.trace.back().process;
  say(fmt::format("gdb gets {} at its first RDMA call; `continue` runs to the finding", finding.process));
  std::signal(SIGINT, [](int /*signal*/) {});  // Ctrl-C is for gdb.
  return finding;
}

int replay_program(ReplaySettings& settings, const exec::FindingFile& file, std::string_view text) {
  if (!file.heading.recording)
    throw BadInput(settings.file + " has no replay key; run the program with `verbstorm exec`");
  if (!settings.defect.empty()) throw BadInput("--defect is for a scenario's finding");
  settings.guest.prepare_modules({});
  if (settings.in_process)
    throw BadInput("--in-process is for a scenario's finding; for a program's, use --gdb");
  if (settings.gdb && !file.launch.simulated()) throw BadInput("--gdb is for a finding from the simulator");
  exec::require_interceptable(file.launch);
  exec::TargetSettings program{file.launch};
  for (const std::string& line : file.suppressions)
    program.suppressions.add(line, settings.file + ": suppressions");
  const std::unique_ptr<run::Target> target = make_target(program);
  if (const std::optional<int> status = enter(settings, *target)) return *status;
  if (settings.gdb) program.launch.debugged = finding_to_debug(*target, file.heading, text);
  return repeat(settings, *target, file.heading, text, true);
}

int replay_kernel_case(ReplaySettings& settings, kernel::Case one, std::string_view text) {
  if (!one.heading.recording) throw BadInput(settings.file + " has no replay key; use `verbstorm kernel`");
  if (settings.in_process || settings.gdb || settings.guest.uses_this_machine())
    throw BadInput("--in-process, --gdb and --host are not for a kernel module's finding");
  settings.output.prepare();
  if (settings.guest.modules().given()) one.changes = settings.guest.modules().changes(one.changes.defect);
  if (!settings.guest.kernel().empty()) one.kernel = settings.guest.kernel();
  if (!settings.defect.empty()) one.changes.defect = settings.defect;
  return repeat(settings, *make_target(kernel::TargetSettings{one}), one.heading, text, false);
}

scenario::Options recorded_options(const scenario::Scenario& file, const std::string& defect) try {
  const run::Recording& recording = file.replay.value();
  scenario::Options options{.defect = defect.empty() ? recording.defect : defect,
                            .schedule = fuzz::recorded_schedule(recording)};
  if (!recording.devices.empty()) options.backend = parse_backend(recording.devices);
  if (!file.profile.empty()) options.profile = file.profile;
  options.seed = file.seed.value_or(options.seed);
  return options;
} catch (const BadInput& error) {
  throw BadInput(fmt::format("{}: {}", file.file.where, error.what()));
}

int replay_file(ReplaySettings& settings) {
  const std::string text = input::read(settings.file);
  if (const auto program = exec::parse_finding_file(text, settings.file))
    return replay_program(settings, *program, text);
  if (const auto one = kernel::parse_case(text, settings.file))
    return replay_kernel_case(settings, *one, text);
  if (settings.gdb)
    throw BadInput("--gdb is for a program's finding; for a scenario's, run verbstorm itself under gdb");
  const scenario::Scenario file = scenario::parse_scenario(text, settings.file);
  if (!file.replay) {
    throw BadInput(
        fmt::format("{} holds no recorded schedule; run it with `verbstorm run`, or search its "
                    "interleavings with `verbstorm fuzz`",
                    settings.file));
  }
  const scenario::Options options = recorded_options(file, settings.defect);
  const std::unique_ptr<run::Target> target = make_target(scenario::TargetSettings{file, options});
  settings.guest.prepare_modules({&file, 1});
  if (const std::optional<int> status = enter(settings, *target)) return *status;
  if (target->repeats_exactly() && (settings.in_process || debugger_attached())) {
    run_under_debugger(file, options);
    throw RigBroke(
        fmt::format("the replay diverged: the run passed, where it had found {}", file.replay->kind));
  }
  return repeat(settings, *target, {.seed = options.seed, .recording = file.replay}, text, false);
}

void define_replay(cli::Command& command) {
  auto& settings = command.make<ReplaySettings>();
  command.positional("FILE", "A replay file that a campaign saved", settings.file,
                     cli::Command::Need::required);
  command.option("--defect", "ID", "Load this defect instead of the one that the file names",
                 settings.defect);
  command.flag("--in-process", "Use no worker, and raise SIGTRAP at the finding (the default under gdb)",
               settings.in_process);
  command.flag("--gdb", "Attach gdb to the simulated process that has the finding", settings.gdb);
  settings.guest.add_options(command);
  settings.guest.add_module_options(command);
  settings.output.add_options(command);
  command.example(
      "verbstorm replay out/leak-17/replay.yaml\ngdb -ex run --args verbstorm replay "
      "out/leak-17/replay.yaml");
  command.action([&settings] { return replay_file(settings); });
}

const Subcommand replay_command("replay", "Repeat a finding; in the simulator, exactly", define_replay);

}  // namespace
}  // namespace verbstorm::tools
