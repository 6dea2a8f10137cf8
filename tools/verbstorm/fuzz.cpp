#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

#include "fuzz/campaign.hpp"
#include "sim/core/units.hpp"
#include "sim/scenario/yaml.hpp"
#include "tools/verbstorm/backend.hpp"
#include "tools/verbstorm/campaign_summary.hpp"
#include "tools/verbstorm/subcommand.hpp"
#include "tools/verbstorm/variants.hpp"

namespace verbstorm::tools {
namespace {

struct FuzzSettings {
  std::string file;
  std::string strategy = "portfolio";
  std::optional<std::uint64_t> runs;
  std::optional<Duration> time;
  std::optional<fuzz::Shard> shard;
  std::optional<std::uint64_t> jobs;
  std::optional<std::uint64_t> max_failures;
  std::optional<std::uint64_t> shrink_runs;
  Backend backend;
  Output output;
};

volatile std::sig_atomic_t stop_requested = 0;

// A second signal has its usual effect.
void stop_gently_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { stop_requested = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) ::sigaction(signal, &action, nullptr);
}

class CampaignPrinter final : public fuzz::Campaign::Listener {
 public:
  explicit CampaignPrinter(FuzzSettings& settings) : settings_(settings) {}
  ~CampaignPrinter() override { show(""); }

  bool interrupted() override { return stop_requested != 0; }

  void progress(const fuzz::Results& results, std::string_view doing) override {
    show(fmt::format("{} runs, {:.0f}/s, {} found{}{}", results.tally.runs,
                     static_cast<double>(results.tally.runs) / results.seconds, results.findings.size(),
                     doing.empty() ? "" : "; ", doing));
  }

  void found(RunResult result, bool exact) override {
    show("");
    if (!exact) result.rerun = "verbstorm fuzz " + path_word(result.replay) + settings_.backend.words();
    settings_.output.add(std::move(result));
  }

 private:
  void show(const std::string& line) const {
    if (on_terminal_) std::fputs(("\r" + line + "\x1b[K").c_str(), stderr);
  }

  FuzzSettings& settings_;
  bool on_terminal_ = ::isatty(STDERR_FILENO) != 0;
};

fuzz::Plan make_plan(const FuzzSettings& settings) {
  fuzz::Plan plan;
  if (!settings.file.empty()) plan.scenario = scenario::load_scenario(settings.file);
  plan.options = settings.backend.options_for(plan.scenario.value_or(scenario::Scenario{}));
  plan.options.schedule.strategy = settings.strategy;
  plan.fixed_profile = settings.backend.names_profile();
  if (plan.scenario) {
    if (const auto reason = why_skipped(*plan.scenario, plan.options.backend, plan.options.profile))
      throw CannotRun(*reason);
  }

  const bool simulated = plan.options.backend == "sim";
  plan.jobs = static_cast<int>(settings.jobs.value_or(1));
  if (!simulated && plan.jobs > 1) {
    throw BadInput(
        "a guest runs one scenario at a time; in place of --jobs, start one campaign for each --shard");
  }
  if (settings.runs || !settings.time) plan.runs = settings.runs.value_or(simulated ? 10'000 : 20);
  if (settings.time) plan.time = *settings.time;
  if (settings.max_failures != 0U) plan.max_failures = settings.max_failures.value_or(simulated ? 25 : 3);
  plan.shrink_runs = settings.shrink_runs.value_or(simulated ? 3000 : 12);
  return plan;
}

int run_campaign(FuzzSettings& settings) {
  fuzz::Plan plan = make_plan(settings);
  // Every rank of a launcher has the same command line, so each needs files of its own.
  const std::optional<fuzz::Shard> rank = settings.shard ? std::nullopt : fuzz::shard_from_launcher();
  plan.shard = settings.shard.value_or(rank.value_or(fuzz::Shard{}));
  if (plan.shard.count > 1) {
    const std::string name = fmt::format("shard-{}-of-{}", plan.shard.index, plan.shard.count);
    settings.output.relocate(name, rank ? "." + name : "");
  }
  settings.output.prepare();
  settings.backend.load(settings.output);
  plan.folder = settings.output.folder();
  fuzz::Results results = before_any_run(plan);
  save_results(results, plan.folder);
  if (const std::optional<int> status = settings.backend.enter(settings.output)) return *status;

  plan.build = build_id();
  stop_gently_on_signals();
  {
    CampaignPrinter printer(settings);
    results = fuzz::Campaign(std::move(plan), printer).run();
  }
  return conclude_campaign(results, settings.output);
}

cli::Command::Take count_from(std::int64_t lowest, std::int64_t highest,
                              std::optional<std::uint64_t>& count) {
  return [=, &count](const std::string& text) { count = parse_integer(text, lowest, highest); };
}

void define_fuzz(cli::Command& command) {
  auto& settings = command.make<FuzzSettings>();
  command.positional("FILE", "Search this scenario's interleavings instead of generating scenarios",
                     settings.file, cli::Command::Need::optional);
  command.option("--runs", "N", "Stop after N runs, over all shards (default 10000, or 20 on real devices)",
                 count_from(1, INT64_MAX, settings.runs));
  command.option("--time", "DURATION", "Stop after this long, such as 30s",
                 [&settings](const std::string& text) { settings.time = parse_duration(text); });
  command.option("--max-failures", "N",
                 "Stop after N failing runs; 0 for no limit (default 25, or 3 on real devices)",
                 count_from(0, INT64_MAX, settings.max_failures));
  command.option("--shrink-runs", "N",
                 "Spend up to N runs on shrinking a finding (default 3000, or 12 on real devices)",
                 count_from(0, INT64_MAX, settings.shrink_runs));
  command.option("--jobs", "N", "Worker processes (default 1)", count_from(1, 512, settings.jobs));
  command.choice("--strategy", {std::begin(sched::strategy_names), std::end(sched::strategy_names)},
                 "How schedules are searched (default portfolio)", settings.strategy);
  command.option("--shard", "I/N", "Make share I, from 0, of N (default: the rank under mpirun or Slurm)",
                 [&settings](const std::string& text) { settings.shard = fuzz::parse_shard(text); });
  settings.backend.add_options(command);
  settings.output.add_campaign_options(command);
  command.example(
      "verbstorm fuzz --time 30s --jobs 2\nverbstorm fuzz scenarios/connect/cq-qp-race.yaml --runs 5000");
  command.action([&settings] { return run_campaign(settings); });
}

const Subcommand fuzz_command("fuzz", "Search for races and shrink what is found", define_fuzz);

}  // namespace
}  // namespace verbstorm::tools
