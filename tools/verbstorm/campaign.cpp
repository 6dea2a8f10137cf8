#include "tools/verbstorm/campaign.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

#include "sim/core/units.hpp"
#include "sim/report/text.hpp"
#include "tools/verbstorm/piped_inputs.hpp"
#include "tools/verbstorm/variants.hpp"

namespace verbstorm::tools {
namespace {

// Set for this same command line in a guest that is one job of a campaign on the host.
constexpr const char* job_variable = "VERBSTORM_JOB";

volatile std::sig_atomic_t stop_requested = 0;

// A second signal has its usual effect.
void stop_gently_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { stop_requested = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) ::sigaction(signal, &action, nullptr);
}

class CampaignPrinter final : public fuzz::Listener {
 public:
  explicit CampaignPrinter(Output& output) : output_(output) {}
  ~CampaignPrinter() override { progress(""); }

  void progress(const std::string& line) override {
    if (on_terminal_) std::fputs(("\r" + line + "\x1b[K").c_str(), stderr);
  }
  std::filesystem::path folder_for(const std::string& name) override { return output_.folder_for(name); }
  void take(RunResult result, bool routine) override {
    if (!routine) progress("");
    output_.add(std::move(result), routine ? Output::Print::never : Output::Print::always);
  }
  void say(const std::string& line) override {
    progress("");
    tools::say(line);
  }

 private:
  Output& output_;
  bool on_terminal_ = ::isatty(STDERR_FILENO) != 0;
};

fuzz::Results search(run::Target& target, fuzz::Plan plan, Output& output) {
  plan.build = build_id();
  plan.pool.interrupted = [] { return stop_requested != 0; };
  stop_gently_on_signals();
  CampaignPrinter printer(output);
  return run_campaign(target, plan, printer);
}

cli::Command::Take count_from(std::int64_t lowest, std::int64_t highest,
                              std::optional<std::uint64_t>& count) {
  return [=, &count](const std::string& text) { count = parse_integer(text, lowest, highest); };
}

}  // namespace

void CampaignOptions::add_options(cli::Command& command) {
  command.option("--jobs", "N", "Runs at a time; on real devices each has a guest (default 1)",
                 count_from(1, 512, jobs_));
  command.option("--shard", "I/N", "Make share I, from 0, of N (default: the rank under mpirun or Slurm)",
                 [this](const std::string& text) { shard_ = fuzz::parse_shard(text); });
}

void CampaignOptions::add_fuzz_options(cli::Command& command, const Defaults& defaults) {
  command.option("--runs", "N", fmt::format("Stop after N runs, over all shards (default {})", defaults.runs),
                 count_from(1, INT64_MAX, runs_));
  command.option("--time", "DURATION", "Start no run after this long, such as 30s",
                 [this](const std::string& text) { time_ = parse_duration(text); });
  command.option("--max-failures", "N",
                 fmt::format("Stop after N failing runs; 0 for no limit (default {})", defaults.max_failures),
                 count_from(0, INT64_MAX, max_failures_));
  command.option("--shrink-runs", "N",
                 fmt::format("Spend up to N runs on shrinking a finding (default {})", defaults.shrink_runs),
                 count_from(0, INT64_MAX, shrink_runs_));
}

void CampaignOptions::check(bool sweep, bool fuzz) const {
  if (sweep && fuzz) throw BadInput("--sweep and --fuzz are two campaigns; give one at a time");
  if (!fuzz && (runs_ || time_ || max_failures_ || shrink_runs_))
    throw BadInput("--runs, --time, --max-failures and --shrink-runs go with --fuzz");
  if (!sweep && !fuzz && (jobs_ || shard_)) throw BadInput("--jobs and --shard go with --sweep or --fuzz");
}

bool CampaignOptions::is_job() {
  return std::getenv(job_variable) != nullptr;
}

void CampaignOptions::set_limits(fuzz::Plan& plan, Output& output) const {
  plan.runs = runs_.value_or(time_ ? UINT64_MAX : plan.runs);
  plan.time = time_.value_or(plan.time);
  plan.shrink_runs = shrink_runs_.value_or(plan.shrink_runs);
  if (max_failures_) plan.max_failures = *max_failures_ == 0 ? UINT64_MAX : *max_failures_;
  if (max_failures_) plan.until_one_repeats = false;

  // Every rank of a launcher has the same command line, so each needs files of its own.
  const std::optional<fuzz::Shard> rank = shard_ ? std::nullopt : fuzz::shard_from_launcher();
  plan.shard = shard_.value_or(rank.value_or(fuzz::Shard{}));
  if (plan.shard.count > 1) {
    const std::string name = fmt::format("shard-{}-of-{}", plan.shard.index, plan.shard.count);
    output.relocate(name, rank ? "." + name : "");
  }
}

int CampaignOptions::run(run::Target& target, fuzz::Plan plan, const GuestChoice& guest, Output& output,
                         JsonFormat json) const {
  if (is_job()) {
    load_defect(target.describe().defect);
    ::unsetenv(job_variable);
    fuzz::serve(target, STDIN_FILENO, STDOUT_FILENO);
    std::_Exit(0);
  }
  set_limits(plan, output);
  guest.check();
  output.prepare();
  keep_piped_inputs(output.folder());
  if (!target.keeps_own_guest()) load_defect(target.describe().defect);
  plan.folder = output.folder();
  save_results(before_any_run(target, plan), plan.folder);
  output.discard_earlier_reports();

  // Two runs on the same real devices would meet at their ports, and be blamed for it.
  plan.pool.jobs = jobs_.value_or(1);
  const bool needs_devices = !target.repeats_exactly() && !target.keeps_own_guest();
  if (needs_devices && plan.pool.jobs == 1) {
    if (const std::optional<int> status = guest.move_to_guest(output)) return *status;
  } else if (needs_devices && guest.devices_are_here()) {
    say("this machine's devices take one run at a time, so there is one job");
    plan.pool.jobs = 1;
  } else if (needs_devices) {
    plan.pool.delegate = [&guest] {
      ::setenv(job_variable, "1", 1);
      return guest.run_in_guest({});
    };
  }

  return conclude_campaign(search(target, plan, output), output, json);
}

int CampaignOptions::run_each(const std::vector<std::string>& names,
                              const std::function<std::unique_ptr<run::Target>(const std::string&)>& make,
                              fuzz::Plan plan, const GuestChoice& guest, Output& output) const {
  set_limits(plan, output);
  plan.pool.jobs = jobs_.value_or(1);
  const bool simulated = make(names.front())->repeats_exactly();
  if (!simulated && plan.pool.jobs > 1)
    throw BadInput("on real devices, --gtest takes one job; use --shard, or ctest -j");
  output.prepare();
  keep_piped_inputs(output.folder());
  output.discard_earlier_reports();
  if (const std::optional<int> status = simulated ? std::nullopt : guest.move_to_guest(output))
    return *status;
  for (const std::string& name : names) {
    output.begin_part(name);
    plan.folder = output.folder_of_part();
    summarise_campaign(search(*make(name), plan, output), output, JsonFormat::each_result);
    if (stop_requested != 0) break;
  }
  return output.finish();
}

}  // namespace verbstorm::tools
