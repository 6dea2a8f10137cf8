#include <fmt/core.h>

#include "sim/core/files.hpp"
#include "sim/core/units.hpp"
#include "sim/fabric/profile.hpp"
#include "sim/input/text.hpp"
#include "sim/targets/program/fault_list.hpp"
#include "sim/targets/program/processes.hpp"
#include "sim/targets/program/search/target.hpp"
#include "sim/targets/program/search/unit_tests.hpp"
#include "tools/verbstorm/campaign.hpp"
#include "tools/verbstorm/piped_inputs.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

// Set for this same command line in the guest, where the one on the host is to save the suppressions.
constexpr const char* saver_variable = "VERBSTORM_HOST_SAVES";

struct ExecSettings {
  exec::TargetSettings target;
  bool sweep = false;
  bool fuzz = false;
  bool gtest = false;
  bool sorts_given = false;
  std::string saved_suppressions;
  std::string backend_words;  // As given.
  bool profile_given = false;
  std::string timeout_words;  // As given.
  std::vector<std::string> suppression_files;
  CampaignOptions campaign;
  GuestChoice guest;
  Output output;
};

std::string rerun_options(const ExecSettings& settings) {
  std::string words = settings.backend_words + settings.guest.words() + settings.timeout_words;
  const exec::Launch& launch = settings.target.launch;
  if (launch.must_recover) words += " --must-recover";
  if (!launch.aim.empty()) words += " --process " + shell_word(launch.aim);
  for (const std::string& file : settings.suppression_files)
    words += " --suppressions " + path_word(lasting_name(file));
  return words;
}

int run_once(ExecSettings& settings, run::Target& target) {
  settings.output.prepare();
  keep_piped_inputs(settings.output.folder());
  if (target.repeats_exactly()) {
    settings.output.discard_earlier_reports();
  } else if (const auto status = settings.guest.move_to_guest(settings.output)) {
    return *status;
  }
  settings.output.print_to_stderr();
  RunResult result = target.baseline()->run(settings.target.seed.value_or(1), {}).result;
  target.judge(result);
  result.rerun = target.baseline()->rerun_command({}, {});
  settings.output.add(std::move(result));
  for (const std::string& line : target.closing_remarks()) say(line);
  return settings.output.finish();
}

void check(const ExecSettings& settings) {
  const exec::Launch& launch = settings.target.launch;
  settings.campaign.check(settings.sweep, settings.fuzz);
  if (settings.target.seed && !settings.fuzz && (settings.sweep || !launch.simulated()))
    throw BadInput("--seed goes with --fuzz, or with one run on --backend sim");
  if (!settings.target.searching && (settings.sorts_given || settings.gtest))
    throw BadInput("--only and --gtest go with --sweep or --fuzz");
  if (launch.simulated() && !settings.guest.words().empty())
    throw BadInput("--host and --kernel are for real devices, not for --backend sim");
  if (!launch.simulated() && settings.profile_given) throw BadInput("--profile goes with --backend sim");
  exec::require_interceptable(launch);
}

fuzz::Plan plan_for(const ExecSettings& settings) {
  const std::uint64_t seed = settings.target.seed.value_or(0);
  if (settings.sweep) return {.method = fuzz::Method::sweep, .seed = seed};
  const bool until_one = settings.saved_suppressions.empty();
  if (settings.target.launch.simulated())
    return {.seed = seed, .runs = 2000, .until_one_repeats = until_one, .shrink_runs = 150};
  return {.seed = seed, .strategy = "delays", .runs = 100, .until_one_repeats = until_one, .shrink_runs = 40};
}

int run_each_test(ExecSettings& settings) {
  exec::TargetSettings& target = settings.target;
  const std::vector<std::string> command = target.launch.command;
  const auto make = [&](const std::string& test) {
    target.name = test;
    target.launch.command = exec::command_for_test(command, test);
    target.launch.is_unit_test = true;
    return make_target(target);
  };
  return settings.campaign.run_each(exec::list_unit_tests(command), make, plan_for(settings), settings.guest,
                                    settings.output);
}

int run_as_asked(ExecSettings& settings) {
  if (settings.gtest) return run_each_test(settings);
  const std::unique_ptr<run::Target> target = make_target(settings.target);
  if (!settings.target.searching) return run_once(settings, *target);
  return settings.campaign.run(*target, plan_for(settings), settings.guest, settings.output,
                               JsonFormat::each_result);
}

// A guest can write only to the output folder, so the lines gather there.
int run_and_save_suppressions(ExecSettings& settings) {
  const std::filesystem::path file = settings.saved_suppressions;
  const std::filesystem::path found = settings.output.folder() / "new-suppressions";
  if (exists(file)) settings.target.suppressions.add(input::read(file), file);
  if (CampaignOptions::is_job()) return run_as_asked(settings);
  settings.target.new_suppressions = found;
  if (std::getenv(saver_variable) != nullptr) return run_as_asked(settings);
  require_writable(file.has_parent_path() ? file.parent_path() : ".");
  ::setenv(saver_variable, "1", 1);
  std::error_code ignored;
  remove(found, ignored);
  const int status = run_as_asked(settings);
  const std::size_t count = exec::merge_suppressions(found, file);
  remove(found, ignored);
  say(fmt::format("added {} line{} to {}", count, count == 1 ? "" : "s", file.string()));
  return status;
}

int run_exec(ExecSettings& settings) {
  exec::Launch& launch = settings.target.launch;
  settings.target.searching = settings.sweep || settings.fuzz;
  check(settings);
  if (settings.fuzz) settings.target.seed = settings.target.seed.value_or(1);
  for (faults::Fault& fault : launch.faults) {
    if (fault.process.empty() && !fault.since_fault) fault.process = launch.aim;
  }
  const std::size_t network = static_cast<std::size_t>(exec::Sort::network);
  settings.target.can_cut_links = launch.simulated() || !settings.guest.uses_this_machine();
  if (!settings.target.can_cut_links &&
      (launch.needs_network() || (settings.sorts_given && settings.target.sorts[network])))
    throw BadInput("a network fault would cut this machine's own link; leave out --host");
  settings.target.rerun_options = [&settings] { return rerun_options(settings); };
  return settings.saved_suppressions.empty() ? run_as_asked(settings) : run_and_save_suppressions(settings);
}

void add_fault_options(cli::Command& command, ExecSettings& settings) {
  exec::TargetSettings& target = settings.target;
  command.repeated_option(
      "--fault", "SPEC", "Inject this fault: at=rdma_resolve_route,nth=2,fail=ENETUNREACH",
      [&](const std::string& spec) { target.launch.faults.push_back(exec::parse_program_fault(spec)); });
  command.repeated_option("--faults", "FILE", "Inject the faults that this file lists",
                          [&](const std::string& file) {
                            for (auto& fault : exec::parse_fault_list(input::read(file), file))
                              target.launch.faults.push_back(std::move(fault));
                          });
  command.flag("--sweep", "After a clean run, try each fault that could have struck it", settings.sweep);
  command.flag("--fuzz", "Search schedules and combinations of faults, and shrink a failure", settings.fuzz);
  command.option("--only", "SORTS",
                 "Search with some of errors, events, timing, network and crashes: errors,timing",
                 [&](const std::string& words) {
                   target.sorts = exec::parse_sorts(words);
                   settings.sorts_given = true;
                 });
  command.option(
      "--process", "NAME", "Aim at this process: it gets the faults, and only its findings count",
      [&](const std::string& name) {
        target.launch.aim = trim(name);
        if (target.launch.aim.empty() || name.size() >= sizeof exec::Board::aim ||
            name.find_first_of(",{}") != std::string::npos)
          throw BadInput("name a program, as in rping, rping[2] or 'rping -s', without commas or braces");
      });
  command.flag("--must-recover", "An exit with an error is a finding even after a fault",
               target.launch.must_recover);
  command.flag("--gtest", "PROGRAM is a GoogleTest program: search each of its tests in turn",
               settings.gtest);
  command.option("--seed", "N", "Decides what --fuzz tries (default 1), or one simulated run's schedule",
                 [&](const std::string& text) { target.seed = parse_integer(text, 0, INT64_MAX); });
  settings.campaign.add_fuzz_options(command,
                                     {"100, or 2000 on sim", "the first that repeats", "40, or 150 on sim"});
  settings.campaign.add_options(command);
}

void add_launch_options(cli::Command& command, ExecSettings& settings) {
  exec::Launch& launch = settings.target.launch;
  command.option("--backend", "NAME", "sim for the simulator; rxe (the default) or siw for real devices",
                 [&](const std::string& word) {
                   launch.backend = parse_backend(word);
                   settings.backend_words += " --backend " + word;
                 });
  command.option("--profile", "NAME", "The simulated device: rxe (the default), siw or strict",
                 [&](const std::string& word) {
                   launch.profile = profile_named(word).name;
                   settings.backend_words += " --profile " + word;
                   settings.profile_given = true;
                 });
  command.option("--server", "COMMAND",
                 "Start this first, and PROGRAM once it listens; {addr} is the device's address",
                 [&](const std::string& line) {
                   if (trim(line).empty()) throw BadInput("give the server's command line");
                   launch.server = line;
                 });
}

void define_exec(cli::Command& command) {
  auto& settings = command.make<ExecSettings>();
  add_launch_options(command, settings);
  add_fault_options(command, settings);
  command.option(
      "--timeout", "TIME",
      "Call it a hang after this long without RDMA progress (default 30s, or 120s on sim; 0 for never)",
      [&](const std::string& text) {
        settings.target.timeout = exec::parse_timeout(text);
        settings.timeout_words = " --timeout " + shell_word(text);
      });
  command.repeated_option("--suppressions", "FILE", "Leave out the findings that this file lists",
                          [&](const std::string& file) {
                            settings.target.suppressions.add(input::read(file), file);
                            settings.suppression_files.push_back(file);
                          });
  command.option("--save-suppressions", "FILE",
                 "Add each finding to this file of suppressions, and search on",
                 [&](const std::string& file) {
                   if (file.empty() || std::filesystem::is_directory(file)) throw BadInput("name a file");
                   settings.saved_suppressions = file;
                 });
  settings.guest.add_options(command);
  settings.output.add_options(command);
  command.positionals("PROGRAM", "The program or script and its arguments, after --",
                      settings.target.launch.command, cli::Command::Need::required);
  command.example(
      "verbstorm exec --backend sim --fuzz --server './my-server {addr}' -- ./my-client {addr}\n"
      "verbstorm exec -- ./my-test.sh\n"
      "verbstorm exec --fault 'at=ESTABLISHED,process=my-client,become=REJECTED' -- ./my-test.sh\n"
      "verbstorm exec --sweep --junit sweep.xml -- ./my-test.sh");
  command.action([&] { return run_exec(settings); });
}

const Subcommand exec_command("exec", "Put faults and checks on an unmodified RDMA program", define_exec);

}  // namespace
}  // namespace verbstorm::tools
