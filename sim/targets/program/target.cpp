#include "sim/targets/program/target.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/report/phrases.hpp"
#include "sim/targets/program/finding_file.hpp"
#include "sim/targets/program/simulated.hpp"
#include "sim/targets/program/timing_faults.hpp"

namespace verbstorm::exec {
namespace {

using namespace std::chrono_literals;
using faults::Fault;
using faults::Point;

constexpr Duration usual_timeout = 30s;
// It costs nothing to wait there, so the program's own timeouts get their chance.
constexpr Duration simulated_timeout = 120s;
constexpr std::uint32_t visits_per_point = 16;
// The data path repeats itself, so its first few visits stand for the rest.
constexpr std::uint32_t visits_per_data_point = 3;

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

bool repeats_itself(Point point) {
  if (point.kind != Point::Kind::call) return point.kind == Point::Kind::completion;
  constexpr std::array ops = {Op::ibv_poll_cq,       Op::ibv_req_notify_cq, Op::ibv_get_cq_event,
                              Op::ibv_ack_cq_events, Op::ibv_start_poll,    Op::ibv_next_poll,
                              Op::ibv_end_poll,      Op::ibv_wr_start,      Op::ibv_wr_complete};
  return faults::is_post(point) || std::ranges::find(ops, point.op()) != ops.end();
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
    outcome.result.scenario = program_name(base_.command.front(), outcome);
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
  [[nodiscard]] std::string rerun_command(const std::filesystem::path& file) const override {
    if (base_.simulated() && !base_.calm && !file.empty()) return {};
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
    return whole;
  }

  TargetSettings& settings_;
  Launch base_;
  std::vector<Fault> added_;
};

class ProgramTarget final : public run::Target {
 public:
  explicit ProgramTarget(TargetSettings& settings) : settings_(settings), later_(settings.launch) {
    later_.capture_output = later_.lenient = later_.calm = true;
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
    processes_ = baseline.processes;
    for (run::Process& process : processes_) {
      std::erase_if(process.visits, [](const auto& visit) {
        return repeats_itself(visit.at) && visit.nth > visits_per_data_point;
      });
    }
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

  [[nodiscard]] run::InputPtr generate(std::uint64_t bits) const override {
    Random random(bits);
    Launch launch = later_;
    launch.check_exits =
        launch.faults.empty() && std::ranges::all_of(processes_, [](const run::Process& process) {
          return process.exit_status.value_or(0) == 0;
        });
    launch.calm = false;
    launch.delays_excused = launch.simulated();
    // The simulator's scheduler does most of what holds and delays do, and does it at more places.
    const bool with_faults = !launch.simulated() || random.one_in(4);
    return std::make_shared<ProgramInput>(
        settings_, std::move(launch),
        with_faults ? draw_timing_faults(processes_, random) : std::vector<Fault>{});
  }

  [[nodiscard]] run::Sweep sweep() const override {
    run::Sweep sweep;
    for (const run::Process& process : processes_) {
      for (Fault& fault : faults::sweep_faults(process.visits)) {
        fault.process = process.name;
        sweep.items.push_back({fmt::format("{} {}", name_, to_string(fault)),
                               {std::make_shared<ProgramInput>(settings_, later_, std::vector{fault})}});
      }
    }
    return sweep;
  }

  [[nodiscard]] run::InputPtr load(std::string_view text) const override {
    std::optional<FindingFile> file = parse_finding_file(text, "the finding");
    if (!file) throw BadInput("the finding names no program");
    file->launch.debugged = settings_.launch.debugged;
    file->launch.capture_output = !file->launch.debugged;
    return std::make_shared<ProgramInput>(settings_, std::move(file->launch));
  }

  void judge(RunResult& result) override {
    settings_.suppressions.apply(result.findings);
    set_verdict(result);
  }
  [[nodiscard]] std::vector<std::string> closing_remarks() const override {
    return settings_.suppressions.usage();
  }

 private:
  TargetSettings& settings_;
  // From the baseline.
  std::string name_;
  std::vector<run::Process> processes_;
  Launch later_;
};

}  // namespace

std::unique_ptr<run::Target> make_target(TargetSettings& settings) {
  return std::make_unique<ProgramTarget>(settings);
}

}  // namespace verbstorm::exec
