#include <fmt/core.h>

#include "sim/core/units.hpp"
#include "sim/exec/campaign.hpp"
#include "sim/exec/fault_list.hpp"
#include "sim/exec/launch.hpp"
#include "sim/host/system.hpp"
#include "sim/input/text.hpp"
#include "sim/report/text.hpp"
#include "tools/verbstorm/backend.hpp"
#include "tools/verbstorm/piped_inputs.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

struct ExecSettings {
  exec::Campaign campaign;
  bool sweep = false;
  bool fuzz = false;
  std::optional<std::uint64_t> seed;
  std::optional<std::uint64_t> runs;
  std::optional<Duration> time;
  std::string timeout_words;  // As given.
  std::vector<std::string> suppression_files;
  GuestChoice guest;
  Output output;
};

std::string rerun_command(const ExecSettings& settings, std::span<const faults::Fault> faults) {
  std::string command = "verbstorm exec" + settings.guest.words() + settings.timeout_words;
  for (const std::string& file : settings.suppression_files)
    command += " --suppressions " + path_word(lasting_name(file));
  for (const faults::Fault& fault : faults) command += " --fault " + shell_word(to_string(fault));
  command += " --";
  for (const std::string& word : settings.campaign.command) command += " " + shell_word(word);
  return command;
}

void check_usage(ExecSettings& settings) {
  if (settings.sweep && settings.fuzz)
    throw BadInput("--sweep and --fuzz are two campaigns; give one at a time");
  if (!settings.fuzz && (settings.seed || settings.runs || settings.time)) {
    throw BadInput("--seed, --runs and --time go with --fuzz");
  }
  exec::require_interceptable(settings.campaign.command.front());
  settings.output.prepare();
  keep_piped_inputs(settings.output.folder());
}

int run_exec(ExecSettings& settings) {
  check_usage(settings);
  if (const auto status = settings.guest.move_to_guest(settings.output)) return *status;
  if (host::names_in("/sys/class/infiniband").empty()) {
    throw CannotRun("this machine has no RDMA device; leave out --host to use the guest's");
  }

  exec::Campaign& campaign = settings.campaign;
  if (!settings.sweep && !settings.fuzz) settings.output.print_to_stderr();
  campaign.say = [](const std::string& line) {
    fmt::print(stderr, "verbstorm: {}\n", report::printable(line));
  };
  campaign.report = [&](RunResult result, std::span<const faults::Fault> faults, bool routine) {
    result.rerun = rerun_command(settings, faults);
    settings.output.add(std::move(result), routine ? Output::Print::unless_passed : Output::Print::always);
  };
  if (settings.sweep) {
    exec::sweep(campaign);
  } else if (settings.fuzz) {
    const exec::FuzzLimits usual;
    exec::fuzz(campaign, {settings.seed.value_or(usual.seed),
                          settings.runs.value_or(settings.time ? UINT64_MAX : usual.runs),
                          settings.time.value_or(usual.time)});
  } else {
    exec::run_once(campaign);
  }
  for (const std::string& line : campaign.suppressions.usage()) campaign.say(line);
  return settings.output.finish();
}

void add_fault_options(cli::Command& command, ExecSettings& settings) {
  exec::Campaign& campaign = settings.campaign;
  command.repeated_option(
      "--fault", "SPEC", "Inject this fault: at=rdma_resolve_route,nth=2,fail=ENETUNREACH",
      [&](const std::string& spec) { campaign.faults.push_back(exec::parse_program_fault(spec)); });
  command.repeated_option("--faults", "FILE", "Inject the faults that this file lists",
                          [&](const std::string& file) {
                            for (auto& fault : exec::parse_fault_list(input::read(file), file))
                              campaign.faults.push_back(std::move(fault));
                          });
  command.flag("--sweep", "After a clean run, fail each call and turn each event to its error, one at a time",
               settings.sweep);
  command.flag("--fuzz",
               "Hold threads and delay events at random, and shrink a failure; not fully deterministic",
               settings.fuzz);
  command.option("--seed", "N", "For --fuzz: decides the holds and delays (default 1)",
                 [&](const std::string& text) { settings.seed = parse_integer(text, 0, INT64_MAX); });
  command.option("--runs", "N", "For --fuzz: stop after this many runs (default 100)",
                 [&](const std::string& text) { settings.runs = parse_integer(text, 1, INT64_MAX); });
  command.option("--time", "TIME", "For --fuzz: start no new run after this long",
                 [&](const std::string& text) { settings.time = parse_duration(text); });
}

void define_exec(cli::Command& command) {
  auto& settings = command.make<ExecSettings>();
  add_fault_options(command, settings);
  command.option("--timeout", "TIME",
                 "Call it a hang after this long without RDMA progress (default 30s; 0 for never)",
                 [&](const std::string& text) {
                   const Duration time = parse_duration(text);
                   settings.campaign.timeout =
                       time == Duration::zero() || time > std::chrono::hours(24 * 365) ? never : time;
                   settings.timeout_words = " --timeout " + shell_word(text);
                 });
  command.repeated_option("--suppressions", "FILE", "Leave out the findings that this file lists",
                          [&](const std::string& file) {
                            settings.campaign.suppressions.add(input::read(file), file);
                            settings.suppression_files.push_back(file);
                          });
  settings.guest.add_options(command);
  settings.output.add_options(command);
  command.positionals("PROGRAM", "The program or script and its arguments, after --",
                      settings.campaign.command, cli::Command::Need::required);
  command.example(
      "verbstorm exec -- ./my-test.sh\n"
      "verbstorm exec --fault 'at=ESTABLISHED,process=my-client,become=REJECTED' -- ./my-test.sh\n"
      "verbstorm exec --sweep --junit sweep.xml -- ./my-test.sh");
  command.action([&] { return run_exec(settings); });
}

const Subcommand exec_command("exec", "Put faults and checks on an unmodified RDMA program", define_exec);

}  // namespace
}  // namespace verbstorm::tools
