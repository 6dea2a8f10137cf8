#include "sim/targets/program/search/target.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "sim/report/phrases.hpp"
#include "sim/targets/program/search/finding_file.hpp"
#include "sim/targets/program/search/timing_faults.hpp"
#include "sim/targets/program/simulated.hpp"

namespace verbstorm::exec {
namespace {

using namespace std::chrono_literals;
using faults::Fault;

constexpr Duration usual_timeout = 30s;
// It costs nothing to wait there, so the program's own timeouts get their chance.
constexpr Duration simulated_timeout = 120s;
constexpr std::uint32_t visits_per_point = 16;
// A finding that needs no failure matters most, so a search begins with those.
constexpr std::uint64_t runs_without_harm = 48;

std::string command_line(const std::vector<std::string>& command) {
  std::string line;
  for (const std::string& word : command) line += (line.empty() ? "" : " ") + report::shell_word(word);
  return line;
}

std::string program_name(const std::string& program, const run::Outcome& outcome) {
  const std::string name = std::filesystem::path(program).filename();
  if (!name.ends_with("sh") || name.find('.') != std::string::npos || outcome.processes.empty()) return name;
  const std::string& first = outcome.processes.front().name;  // The shell's own name says nothing.
  return first.substr(0, first.rfind('['));
}

bool got_to_its_end(const RunResult& result) {
  return std::ranges::none_of(std::array{"crash", "memory-error", "hang", "exit-status", "unfired-fault"},
                              [&](std::string_view kind) { return has_kind(result.findings, kind); });
}

class ProgramInput final : public run::Input {
 public:
  // The faults that were added follow those of the settings, and only they are cut.
  ProgramInput(TargetSettings& settings, Launch base, std::vector<Fault> added = {})
      : settings_(settings), base_(std::move(base)), added_(std::move(added)) {}

  [[nodiscard]] run::Outcome run(std::uint64_t seed, const run::Schedule& schedule) const override {
    const bool simulated = base_.simulated();
    run::Outcome outcome =
        simulated ? simulate(launch(), seed, schedule, Detail::all) : run_on_real_devices(launch());
    outcome.result.scenario =
        !settings_.name.empty() ? settings_.name : program_name(base_.command.front(), outcome);
    outcome.result.seed = !simulated ? settings_.seed.value_or(0) : base_.calm ? 1 : seed;
    return outcome;
  }

  std::uint64_t run_untraced(std::uint64_t seed, const run::Schedule& schedule,
                             run::Observer& observer) const override {
    run::Outcome outcome = simulate(launch(), seed, schedule, Detail::errors);
    RunResult& result = outcome.result;
    if (result.verdict == Verdict::error) throw RigBroke(result.reason);
    for (std::size_t fault = 0; fault < result.faults_fired; ++fault) observer.fault_fired(fault);
    std::erase_if(result.findings,
                  [](const Finding& finding) { return finding.severity != Severity::error; });
    settings_.suppressions.apply(result.findings);
    settings_.keep_suppressions_for(result);
    for (Finding& finding : result.findings) {
      const std::string source = report::source_of(finding);
      finding.site =
          source.empty() ? 0 : std::hash<std::string>()(source);  // An address would change with each run.
      observer.add(finding);
    }
    return result.trace_hash;
  }
  // The supervisor has limits of its own.
  [[nodiscard]] Duration wall_clock_limit() const override { return 24h; }

  [[nodiscard]] std::size_t size() const override { return base_.faults.size() + added_.size(); }
  [[nodiscard]] std::vector<run::InputPtr> simpler() const override {
    std::vector<run::InputPtr> all;
    run::offer_cuts(added_, [&](std::vector<Fault> fewer) {
      all.push_back(std::make_shared<ProgramInput>(settings_, base_, std::move(fewer)));
    });
    return all;
  }

  [[nodiscard]] std::string save(const run::Heading& heading) const override {
    return to_yaml({heading, launch(), settings_.suppressions.lines()});
  }
  [[nodiscard]] std::string rerun_command(const std::filesystem::path& file,
                                          std::string_view kind) const override {
    // Only the file knows the schedule, and what the clean run left behind.
    if (!file.empty() && ((base_.simulated() && !base_.calm) || kind == "leak")) return {};
    std::string command = "verbstorm exec" + settings_.rerun_options();
    if (base_.simulated() && !base_.calm) command += fmt::format(" --seed {}", settings_.seed.value_or(1));
    if (!base_.server.empty()) command += " --server " + report::shell_word(base_.server);
    for (const Fault& fault : launch().faults) command += " --fault " + report::shell_word(to_string(fault));
    return command + " -- " + command_line(base_.command);
  }

 private:
  [[nodiscard]] Launch launch() const {
    Launch whole = base_;
    whole.faults.insert(whole.faults.end(), added_.begin(), added_.end());
    for (const Fault& fault : added_) {
      if (whole.patience.total != never && only_delays(fault.action))
        whole.patience.total += 2 * longest_wait(fault.action);
    }
    return whole;
  }

  TargetSettings& settings_;
  Launch base_;
  std::vector<Fault> added_;
};

class ProgramTarget final : public run::Target {
 public:
  explicit ProgramTarget(TargetSettings& settings) : settings_(settings), later_(settings.launch) {
    later_.capture_output = later_.lenient = later_.calm = later_.delays_excused = later_.silence_excused =
        true;
  }

  [[nodiscard]] run::Description describe() const override {
    const Launch& launch = settings_.launch;
    const std::string server =
        launch.server.empty() ? "" : fmt::format("--server {} -- ", report::shell_word(launch.server));
    if (!launch.simulated()) return {server + command_line(launch.command)};
    return {server + command_line(launch.command), std::string(name(Backend::sim)), launch.profile};
  }
  [[nodiscard]] bool repeats_exactly() const override { return settings_.launch.simulated(); }

  [[nodiscard]] run::InputPtr baseline() const override {
    Launch launch = settings_.launch;
    launch.patience.quiet =
        settings_.timeout.value_or(launch.simulated() ? simulated_timeout : usual_timeout);
    launch.capture_output = settings_.searching;
    launch.visits_per_point = settings_.searching ? visits_per_point : 0;
    launch.calm = settings_.searching || !settings_.seed;
    return std::make_shared<ProgramInput>(settings_, std::move(launch));
  }

  void learn(const run::Outcome& baseline) override {
    name_ = baseline.result.scenario;
    vocabulary_.emplace(baseline.processes,
                        Vocabulary::Reach{settings_.sorts, !later_.simulated(), settings_.can_cut_links});
    tour_ = vocabulary_->tour(settings_.seed.value_or(1));
    std::vector<std::string>& leftovers = later_.usual_leftovers.emplace();
    for (const run::Process& process : baseline.processes) {
      leftovers.insert(leftovers.end(), process.leftovers.begin(), process.leftovers.end());
    }
    exits_cleanly_ =
        later_.faults.empty() && std::ranges::all_of(baseline.processes, [](const run::Process& process) {
          return process.exit_status.value_or(0) == 0;
        });
    later_.check_exits = exits_cleanly_ && later_.must_recover;
    using std::chrono::ceil;
    const auto whole = ceil<std::chrono::seconds>(std::chrono::duration<double>(baseline.result.seconds));
    Patience& patience = later_.patience;
    patience.quiet = settings_.timeout.value_or(5s + 3 * ceil<std::chrono::seconds>(baseline.longest_quiet));
    patience.peer_gone = 1s + 2 * ceil<std::chrono::milliseconds>(baseline.longest_quiet);
    if (later_.simulated()) {
      patience.quiet = settings_.timeout.value_or(std::max(patience.quiet, simulated_timeout));
      patience.peer_gone += 10s;
      patience.requests = 1'000'000 + 20 * baseline.requests;
    }
    if (patience.quiet != never) patience.total = 10 * whole + 3 * patience.quiet;
  }

  // After the first few runs, every other one has the sweep's next fault. The rest have timing alone, or
  // faults drawn at random.
  [[nodiscard]] run::InputPtr generate(std::uint64_t number, std::uint64_t bits) const override {
    const Vocabulary& vocabulary = vocabulary_.value();
    Random random(bits);
    Launch launch = later_;
    launch.check_exits = exits_cleanly_;
    launch.calm = false;
    launch.pauses = vocabulary.has(Sort::timing);
    const std::uint64_t first = !launch.pauses       ? 0
                                : launch.simulated() ? runs_without_harm
                                                     : runs_without_harm / 8;
    std::vector<Fault> faults;
    if (number < first || !vocabulary.can_harm() || (launch.pauses && (number - first) % 4 == 0)) {
      launch.delays_excused = launch.simulated();
      // The simulator's scheduler does most of what holds and delays do, and does it at more places.
      if (launch.pauses && (!launch.simulated() || random.one_in(4)))
        faults = draw_timing_faults(vocabulary.processes(), random);
    } else if (const std::uint64_t stop = (number - first) / 2;
               (number - first) % 2 == 1 && stop < tour_.size()) {
      faults = tour_[stop];
      launch.pauses = false;
    } else {
      faults = vocabulary.draw(random);
      launch.pauses &= random.one_in(2);
      if (vocabulary.has(Sort::timing) && random.one_in(6))
        std::ranges::move(draw_timing_faults(vocabulary.processes(), random), std::back_inserter(faults));
    }
    return std::make_shared<ProgramInput>(settings_, std::move(launch), std::move(faults));
  }

  [[nodiscard]] run::Sweep sweep() const override {
    run::Sweep sweep;
    for (const std::vector<Fault>& faults : vocabulary_.value().sweep()) {
      std::string name = name_;
      for (const Fault& fault : faults) name += (&fault == faults.data() ? " " : " and ") + to_string(fault);
      sweep.items.push_back({name, {std::make_shared<ProgramInput>(settings_, later_, faults)}});
    }
    return sweep;
  }

  [[nodiscard]] run::InputPtr load(std::string_view text) const override {
    std::optional<FindingFile> file = parse_finding_file(text, "the finding");
    if (!file) throw BadInput("the finding names no program");
    file->launch.has_fixture = links_fixture(file->launch.command.front());
    file->launch.debugged = settings_.launch.debugged;
    file->launch.capture_output = !file->launch.debugged;
    return std::make_shared<ProgramInput>(settings_, std::move(file->launch));
  }

  void judge(RunResult& result) override {
    settings_.suppressions.apply(result.findings);
    settings_.keep_suppressions_for(result);
    if (settings_.searching && !vocabulary_) {
      only_breaks_rules_ = first_error(result) != nullptr && got_to_its_end(result);
      if (only_breaks_rules_ && !settings_.new_suppressions.empty()) set_aside(result);
    }
    set_verdict(result);
  }
  [[nodiscard]] std::vector<std::string> closing_remarks() const override {
    std::vector<std::string> lines = settings_.suppressions.usage();
    if (only_breaks_rules_ && !vocabulary_)
      lines.emplace_back("--save-suppressions FILE sets the rules that it breaks aside, and searches on");
    return lines;
  }

 private:
  // The clean run's own findings have just been saved, so the search can go on.
  void set_aside(RunResult& clean) {
    for (Finding& finding : clean.findings) {
      if (finding.severity == Severity::error)
        settings_.suppressions.add(suppression_for(finding), "the clean run");
      finding.severity = Severity::warning;
    }
  }

  TargetSettings& settings_;
  // From the baseline.
  std::string name_;
  std::optional<Vocabulary> vocabulary_;
  std::vector<std::vector<Fault>> tour_;
  bool exits_cleanly_ = false;
  bool only_breaks_rules_ = false;
  Launch later_;
};

}  // namespace

void TargetSettings::keep_suppressions_for(const RunResult& result) const {
  for (const Finding& finding : result.findings) {
    if (new_suppressions.empty() || finding.severity != Severity::error) continue;
    const std::filesystem::path& file = new_suppressions;
    std::error_code ignored;
    create_directories(file.parent_path(), ignored);
    if (!(std::ofstream(file, std::ios::app) << suppression_for(finding) + '\n' << std::flush))
      throw RigBroke("cannot write " + file.string());
  }
}

std::unique_ptr<run::Target> make_target(TargetSettings& settings) {
  settings.launch.has_fixture = links_fixture(settings.launch.command.front());
  return std::make_unique<ProgramTarget>(settings);
}

}  // namespace verbstorm::exec
