#include "sim/targets/program/simulated.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>

#include "sim/core/units.hpp"
#include "sim/host/system.hpp"
#include "sim/run/outcome_archive.hpp"
#include "sim/run/worker.hpp"
#include "sim/targets/program/director.hpp"

namespace verbstorm::exec {
namespace {

using namespace std::chrono_literals;

volatile std::sig_atomic_t abandoned = 0;

// What a supervisor leaves for the process that forked it.
struct Report {
  run::Outcome outcome;
  ExitStatus status = ExitStatus::passed;  // If not, `failure` says why there is no outcome.
  std::string failure;

  void serialize(auto& archive) { archive(outcome, status, failure); }
};

// gdb, on the terminal that verbstorm has.
class Debugger {
 public:
  explicit Debugger(int errors) : errors_(errors) {}

  void attach(const process::Process& process) {
    process.threads.front()->run(SYS_prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    const std::string target = std::to_string(process.real_id);
    gdb_ = host::checked(::fork(), "start gdb");
    if (gdb_ == 0) {
      ::dup2(errors_, STDERR_FILENO);
      // rdtsc and rdtscp fault too, so that the simulator can answer them.
      ::execlp("gdb", "gdb", "-q", "-iex", "handle SIGSYS SIG64 SIGSEGV nostop noprint pass", "-p",
               target.c_str(), "-ex", "catch signal SIGSEGV", "-ex",
               "condition 1 $pc == $_siginfo._sifields._sigfault.si_addr || "
               "(*(unsigned short*)$pc != 0x310f && *(unsigned short*)$pc != 0x010f)",
               nullptr);
      ::_exit(127);
    }
    while (host::read_setting("/proc/" + target + "/status").find("TracerPid:\t0\n") != std::string::npos) {
      if (::waitpid(gdb_, nullptr, WNOHANG) != 0)
        throw CannotRun("gdb is not installed, or may not attach to a process");
      ::usleep(1000);
    }
    debugged_ = process.real_id;
  }

  // A process that hangs is stopped for the user to look at.
  void await_end(bool hung) const {
    if (gdb_ == 0) return;
    if (hung) ::kill(debugged_, SIGTRAP);
    while (::waitpid(gdb_, nullptr, 0) < 0 && errno == EINTR) continue;
  }

 private:
  int errors_;
  pid_t gdb_ = 0;
  pid_t debugged_ = 0;
};

// The supervisor's whole life. `errors` is the real standard error.
run::Outcome supervise_simulation(const Launch& launch, const RunFolder& folder, std::uint64_t seed,
                                  const run::Schedule& schedule, Detail detail, int errors) {
  std::vector<sched::Choice> choices;
  std::string divergence;
  const auto strategy = strategy_for(
      schedule, seed, [&](const std::string& why) { divergence = divergence.empty() ? why : divergence; },
      [&](const sched::Choice& choice) { choices.push_back(choice); });
  std::optional<Director> director;
  Debugger debugger(errors);
  std::ofstream captured;
  const auto go_on = [&] {
    if (abandoned != 0) throw RigBroke("the run was abandoned");
    if (!divergence.empty()) throw RigBroke(divergence);
  };
  process::Simulation simulation(
      {.profile = profile_named(launch.profile),
       .seed = seed,
       .folder = folder.path(),
       .debugging = launch.debugged.has_value(),
       .output =
           [&](int stream, std::string_view bytes) {
             if (!launch.capture_output)
               return void(host::write_all(stream == STDERR_FILENO ? errors : stream, bytes));
             if (!captured.is_open()) captured.open(folder.output_file());
             captured << bytes;
           },
       .check_program = [](const auto& file, const std::string& name) { require_interceptable(file, name); },
       .on_request = [&] { go_on(), director->notice_progress(); },
       .on_slow_turn = go_on,
       .on_reaped =
           [&](const process::Process& process) {
             const int status = process.wait_status.value_or(0);
             if (WIFSIGNALED(status)) record_signal(folder.path().c_str(), {0, process.id, WTERMSIG(status)});
           },
       .attach_debugger = [&](const process::Process& process) { debugger.attach(process); }},
      *strategy);
  director.emplace(launch, folder, simulation);
  simulation.scheduler().limit_pauses([&](Duration length) { return director->allows_pause(length); });
  simulation.scheduler().on_pause(
      [&](Duration length) { director->notice_pause(length, detail == Detail::all); });

  Ending ending;
  try {
    const sched::StopReason reason =
        simulation.scheduler().run("director", [&] { director->direct(); }, never);
    go_on();
    ending = director->conclude(reason);
  } catch (const RigBroke& failure) {
    ending = {.time = simulation.now(), .refusal = failure.what()};
  }
  debugger.await_end(!ending.hung.empty());
  captured.close();
  run::Outcome outcome = judge_run(launch, folder, ending, detail);
  outcome.choices = std::move(choices);
  outcome.requests = simulation.requests;
  return outcome;
}

}  // namespace

run::Outcome simulate(const Launch& launch, std::uint64_t seed, run::Schedule schedule, Detail detail) {
  if (launch.calm)
    schedule = {.strategy = "plain",
                .choices = schedule.choices,
                .exact = schedule.exact,
                .recorded = schedule.recorded};
  schedule.pauses &= launch.pauses;
  schedule.pause_limits = {.most = 6, .odds = 12, .longest = 100s};
  const RunFolder folder(launch);
  const run::MemoryFile file;
  const host::Descriptor errors(::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  run::Worker supervisor([&] {
    // It has processes to end, and a folder to remove.
    std::signal(SIGUSR1, [](int /*signal*/) { abandoned = 1; });
    ::prctl(PR_SET_PDEATHSIG, SIGUSR1);
    Report report;
    try {
      report.outcome =
          supervise_simulation(launch, folder, launch.calm ? 1 : seed, schedule, detail, errors.get());
    } catch (const Failure& failure) {
      report = {.status = failure.status(), .failure = failure.what()};
    }
    std::error_code ignored;
    if (abandoned != 0) std::filesystem::remove_all(folder.path(), ignored);
    if (detail == Detail::errors) report.outcome.result.trace.clear();
    host::write_all(file.descriptor(), encode(report));
  });
  while (!supervisor.ends_within(1h)) continue;
  if (const int status = supervisor.reap()) {
    throw RigBroke(fmt::format("the simulator's supervisor ended with status {}\n{}", status,
                               trim(supervisor.errors())));
  }
  Report report;
  std::istringstream bytes(file.contents());
  cereal::BinaryInputArchive{bytes}(report);
  if (report.status != ExitStatus::passed) throw Failure(report.status, report.failure);
  return std::move(report.outcome);
}

}  // namespace verbstorm::exec
