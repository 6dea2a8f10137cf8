#include "sim/core/units.hpp"
#include "sim/input/text.hpp"
#include "sim/targets/program/fault_list.hpp"
#include "sim/targets/program/processes.hpp"
#include "sim/targets/program/target.hpp"
#include "tools/verbstorm/campaign.hpp"
#include "tools/verbstorm/piped_inputs.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

struct ExecSettings {
  exec::TargetSettings target;
  bool sweep = false;
  bool fuzz = false;
  std::optional<std::uint64_t> seed;
  std::string timeout_words;  // As given.
  std::vector<std::string> suppression_files;
  CampaignOptions campaign;
  GuestChoice guest;
  Output output;
};

std::string rerun_options(const ExecSettings& settings) {
  std::string words = settings.guest.words() + settings.timeout_words;
  for (const std::string& file : settings.suppression_files)
    words += " --suppressions " + path_word(lasting_name(file));
  return words;
}

int run_once(ExecSettings& settings, run::Target& target) {
  settings.output.prepare();
  keep_piped_inputs(settings.output.folder());
  if (const auto status = settings.guest.move_to_guest(settings.output)) return *status;
  settings.output.print_to_stderr();
  RunResult result = target.baseline()->run(0, {}).result;
  target.judge(result);
  result.rerun = target.baseline()->rerun_command({});
  settings.output.add(std::move(result));
  for (const std::string& line : target.closing_remarks()) say(line);
  return settings.output.finish();
}

int run_exec(ExecSettings& settings) {
  if (settings.sweep && settings.fuzz)
    throw BadInput("--sweep and --fuzz are two campaigns; give one at a time");
  if (!settings.fuzz && (settings.seed || settings.campaign.limits_given()))
    throw BadInput("--seed, --runs, --time, --max-failures and --shrink-runs go with --fuzz");
  settings.target.searching = settings.sweep || settings.fuzz;
  if (!settings.target.searching && settings.campaign.shares_given())
    throw BadInput("--jobs and --shard go with --sweep or --fuzz");
  exec::require_interceptable(settings.target.command.front());
  settings.target.seed = settings.fuzz ? settings.seed.value_or(1) : 0;
  settings.target.rerun_options = [&settings] { return rerun_options(settings); };
  const std::unique_ptr<run::Target> target = make_target(settings.target);
  if (!settings.target.searching) return run_once(settings, *target);

  fuzz::Plan plan{.method = fuzz::Method::sweep, .seed = settings.target.seed};
  if (settings.fuzz)
    plan = {
        .seed = plan.seed, .strategy = "delays", .runs = 100, .until_one_repeats = true, .shrink_runs = 40};
  return settings.campaign.run(*target, plan, settings.guest, settings.output, JsonFormat::each_result);
}

void add_fault_options(cli::Command& command, ExecSettings& settings) {
  exec::TargetSettings& target = settings.target;
  command.repeated_option(
      "--fault", "SPEC", "Inject this fault: at=rdma_resolve_route,nth=2,fail=ENETUNREACH",
      [&](const std::string& spec) { target.faults.push_back(exec::parse_program_fault(spec)); });
  command.repeated_option("--faults", "FILE", "Inject the faults that this file lists",
                          [&](const std::string& file) {
                            for (auto& fault : exec::parse_fault_list(input::read(file), file))
                              target.faults.push_back(std::move(fault));
                          });
  command.flag("--sweep", "After a clean run, fail each call and turn each event to its error, one at a time",
               settings.sweep);
  command.flag("--fuzz",
               "Hold threads and delay events at random, and shrink a failure; not fully deterministic",
               settings.fuzz);
  command.option("--seed", "N", "For --fuzz: decides the holds and delays (default 1)",
                 [&](const std::string& text) { settings.seed = parse_integer(text, 0, INT64_MAX); });
  settings.campaign.add_fuzz_options(command, {"100", "the first that repeats", "40"});
  settings.campaign.add_options(command);
}

void define_exec(cli::Command& command) {
  auto& settings = command.make<ExecSettings>();
  add_fault_options(command, settings);
  command.option("--timeout", "TIME",
                 "Call it a hang after this long without RDMA progress (default 30s; 0 for never)",
                 [&](const std::string& text) {
                   settings.target.timeout = exec::parse_timeout(text);
                   settings.timeout_words = " --timeout " + shell_word(text);
                 });
  command.repeated_option("--suppressions", "FILE", "Leave out the findings that this file lists",
                          [&](const std::string& file) {
                            settings.target.suppressions.add(input::read(file), file);
                            settings.suppression_files.push_back(file);
                          });
  settings.guest.add_options(command);
  settings.output.add_options(command);
  command.positionals("PROGRAM", "The program or script and its arguments, after --", settings.target.command,
                      cli::Command::Need::required);
  command.example(
      "verbstorm exec -- ./my-test.sh\n"
      "verbstorm exec --fault 'at=ESTABLISHED,process=my-client,become=REJECTED' -- ./my-test.sh\n"
      "verbstorm exec --sweep --junit sweep.xml -- ./my-test.sh");
  command.action([&] { return run_exec(settings); });
}

const Subcommand exec_command("exec", "Put faults and checks on an unmodified RDMA program", define_exec);

}  // namespace
}  // namespace verbstorm::tools
