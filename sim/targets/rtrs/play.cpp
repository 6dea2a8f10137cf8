#include "sim/targets/rtrs/play.hpp"

#include <fmt/core.h>

#include <exception>

#include "sim/core/failure.hpp"
#include "sim/core/units.hpp"
#include "sim/targets/rtrs/kernel_driver.hpp"
#include "sim/targets/rtrs/kernel_faults.hpp"
#include "sim/targets/rtrs/kernel_limits.hpp"

#include "sim/targets/rtrs/player/convergence.hpp"
#include "sim/targets/rtrs/player/expectation.hpp"
#include "sim/targets/rtrs/player/network_conditions.hpp"
#include "sim/targets/rtrs/player/probes.hpp"
#include "sim/targets/rtrs/referee/overlap.hpp"
#include "sim/targets/rtrs/referee/rest.hpp"
#include "sim/targets/rtrs/yaml.hpp"

namespace verbstorm::scenario {
namespace {

namespace rt = rtrs::rt;

std::unique_ptr<Driver> make_driver(const Scenario& scenario, Stage& stage) {
  if (uses_kernel(scenario)) return make_kernel_driver(scenario, stage);
  return (scenario.service == Service::rnbd ? make_rnbd_driver : make_rtrs_driver)(scenario, stage);
}

std::string describe(const Step& step) {
  if (const auto* repeat = std::get_if<Repeat>(&step.action))
    return fmt::format("repeat: {{times: {}}}", repeat->times);
  return std::holds_alternative<Parallel>(step.action) ? "parallel" : to_yaml(step);
}

class Player {
 public:
  Player(const Scenario& scenario, Stage& stage)
      : scenario_(scenario),
        stage_(stage),
        referee_(scenario, stage),
        kernel_faults_(scenario, stage),
        overlap_(referee_.simulated() ? 10ms : 500ms),
        driver_(make_driver(scenario, stage)),
        endpoints_(scenario, stage, *driver_),
        conditions_(scenario, stage, endpoints_),
        workload_(scenario, referee_, endpoints_) {}

  void play() {
    guarded([this] {
      for (const faults::Fault& fault : scenario_.faults) arm(fault);
      for (int server = 0; server < scenario_.servers; ++server)
        judge({StartServer{.server = server}}, 0, servers_.start(server, {}));
      take(scenario_.steps, true);
      workload_.wait_for_all();
    });
    finish();
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  // A step, and whether it has the stage to itself or is in one of several branches.
  struct Turn {
    const Step& step;
    bool alone;
  };

  // A broken rig ends the steps, but everything must still be closed before the error goes on.
  template <typename Body>
  void guarded(Body body) {
    std::exception_ptr caught;
    try {
      body();
    } catch (const std::exception&) {
      caught = std::current_exception();
    }
    const std::lock_guard guard(referee_);
    if (!failure_) failure_ = caught;
  }

  void arm(const faults::Fault& fault) {
    is_for_kernel(fault, scenario_) ? kernel_faults_.arm(fault) : stage_.pipeline.arm(fault);
  }

  void take(const Steps& steps, bool alone) {
    for (const Step& step : steps) {
      if (!announce(step)) return;
      kernel_faults_.announce(step);
      std::visit([&](const auto& action) { perform(action, {step, alone}); }, step.action);
      servers_.check_limits();
    }
  }

  bool announce(const Step& step) {
    const std::lock_guard guard(referee_);
    if (failure_) return false;
    overlap_.taking(step, stage_.environment.now());
    stage_.recorder.journal().reached("step", name(step));
    stage_.recorder.record(step.action.index(), [&] { return TraceLine{TraceKind::step, describe(step)}; });
    return true;
  }

  void finish() {
    sessions_.close_all();
    workload_.wait_for_all();
    if (!failure_) check_servers_rest();
    servers_.stop_all();
    if (failure_) return;
    std::vector<faults::Fault> unfired = stage_.pipeline.unfired();
    for (faults::Fault& fault : kernel_faults_.unfired()) unfired.push_back(std::move(fault));
    for (const faults::Fault& fault : unfired) {
      if (!scenario_.lenient) referee_.report("unfired-fault", describe_unfired(fault));
      const std::lock_guard guard(referee_);
      stage_.recorder.record(0, [&] { return TraceLine{TraceKind::note, describe_unfired(fault)}; });
    }
  }

  // After trouble the server may need its timers to find out, which is too long to wait on real time.
  void check_servers_rest() {
    std::unique_lock guard(referee_);
    if (!referee_.simulated() && (referee_.excuses.disturbed || uses_kernel(scenario_))) return;
    guard.unlock();
    check_each_server(check_server_at_rest);
  }

  // The application may still hold a request that its client has given up.
  void check_servers_idle() {
    std::unique_lock guard(referee_);
    if (!referee_.simulated() || referee_.excuses.held_requests > 0) return;
    guard.unlock();
    check_each_server(check_server_is_idle);
  }

  void check_each_server(void (*check)(ServerDriver&, const Await&, const Report&)) {
    for (const auto& server : servers_.running())
      check(*server, awaiting(referee_.bounds().server_rest), reporting());
  }

  void check_client_rests(Turn turn) {
    if (!turn.alone || !workload_.idle()) return;
    for (int client = 0; client < scenario_.clients; ++client) {
      if (const auto session = sessions_.find(client))
        check_client_at_rest(*session, awaiting(referee_.bounds().close), reporting());
    }
  }

  Await awaiting(Duration patience) {
    return [this, patience](const std::function<bool()>& condition) {
      return referee_.await(patience, condition);
    };
  }

  Report reporting() {
    return [this](std::string_view kind, std::string message) { referee_.report(kind, std::move(message)); };
  }

  [[nodiscard]] std::string place_of(const Step& step) const {
    return step.line.where == 0 ? "" : fmt::format("{}:{}: ", scenario_.file.where, step.line.where);
  }

  void wrong_outcome(const Step& step, std::string_view what) {
    referee_.report("wrong-outcome", fmt::format("{}step '{}': {}", place_of(step), describe(step), what));
  }

  void judge(const Step& step, int expected, int error) {
    if (error != 0) {
      const std::lock_guard guard(referee_);
      stage_.recorder.record(static_cast<std::uint64_t>(error), [&] {
        return TraceLine{TraceKind::note, fmt::format("{} failed: {}", name(step), errno_name(error))};
      });
    }
    if (scenario_.lenient || expected == any_outcome || expected == error ||
        (expected == any_error && error != 0))
      return;
    wrong_outcome(step, error == 0 ? "it succeeded" : "it failed with " + errno_name(error));
  }

  void judge(const Step& step, const Io& io, IoOutcome outcome) {
    if (scenario_.lenient) return;
    const int count = outcome.succeeded + outcome.failed;
    if (io.errors == Io::Errors::none && outcome.failed > 0) {
      wrong_outcome(step, fmt::format("{} of {} requests failed, the first with {}", outcome.failed, count,
                                      errno_name(outcome.first_error)));
    } else if (io.errors == Io::Errors::all && outcome.succeeded > 0) {
      wrong_outcome(step, fmt::format("{} of {} requests succeeded", outcome.succeeded, count));
    }
  }

  [[nodiscard]] int existing(int path) const { return std::max(path, 0) % scenario_.all_paths(); }

  // What is wrong with a step itself is no refusal, and RNBD's are its judge's.
  void check_refusal(Turn turn, int client, Time began, int error) {
    if (error == 0 || error == EISCONN || error == ENOTCONN || error == ENOENT || error == EINVAL) return;
    if (!turn.alone || scenario_.service != Service::rtrs || application_has(&Application::refuse_sessions))
      return;
    servers_.check_refusal(name(turn.step), sessions_.last_server(client), began, error);
  }

  void perform(const Open& open, Turn turn) {
    const Time began = rt::now();
    const int error = sessions_.open(open);
    check_refusal(turn, open.client, began, error);
    judge(turn.step, open.error, error);
  }
  void perform(const Close& close, Turn /*turn*/) { sessions_.close(close.client); }

  void perform(const PathControl& control, Turn turn) {
    const bool on_server = control.side == Side::server && control.verb == PathControl::Verb::disconnect;
    const int path = existing(control.path);
    const Time began = rt::now();
    const int error = on_server ? servers_.disconnect(path) : sessions_.control(control.verb, path);
    if (control.verb == PathControl::Verb::reconnect)
      check_refusal(turn, path / scenario_.client.paths, began, error);
    judge(turn.step, control.error, error);
  }

  void perform(const SetPolicy& change, Turn turn) {
    int error = ENOTCONN;
    for (int client = 0; client < scenario_.clients; ++client) {
      const std::shared_ptr<ClientDriver> session = sessions_.find(client);
      if (!session) continue;
      session->set_policy(change.policy);
      error = 0;
    }
    judge(turn.step, 0, error);
  }

  void perform(const Probe& probe, Turn turn) {
    const int error = run_probe(probe, turn.alone && workload_.idle(), referee_, endpoints_);
    judge(turn.step, 0, error);
  }

  void perform(const Io& io, Turn turn) {
    if (io.in_background()) {
      std::unique_lock guard(referee_);
      OverlapCheck::Load& load = overlap_.begin(turn.step);
      guard.unlock();
      workload_.start(io, [this, &io, &load](IoOutcome outcome) {
        judge(*load.step, io, outcome);
        const std::lock_guard again(referee_);
        load.ended = stage_.environment.now();
      });
      return;
    }
    judge(turn.step, io, workload_.run(io));
    check_client_rests(turn);
  }

  void wait_for_loads() {
    workload_.wait_for_all();
    std::unique_lock guard(referee_);
    const std::optional<OverlapCheck::Load> load = overlap_.missed();
    guard.unlock();
    if (!load || scenario_.lenient) return;
    referee_.report(
        "load-ended-early",
        fmt::format("{}the load had been over for {} when '{}' came, so nothing was tested; write "
                    "'until: wait_io' in place of its count",
                    place_of(*load->step), rounded(load->gap), describe(*load->outage)));
  }

  void perform(const WaitIo& /*wait*/, Turn turn) {
    wait_for_loads();
    check_client_rests(turn);
  }

  void perform(const NetworkChange& change, Turn /*turn*/) {
    conditions_.change(change, existing(change.path));
  }
  void perform(const StopServer& stop, Turn /*turn*/) {
    if (stop.crash) conditions_.silence_server(true);
    servers_.stop(stop.server);
  }
  void perform(const StartServer& start, Turn turn) {
    conditions_.silence_server(false);
    judge(turn.step, start.error, servers_.start(start.server, start.settings));
  }
  void perform(const Application& application, Turn /*turn*/) {
    driver_->set_application(application);
    const std::lock_guard guard(referee_);
    applications_.delay = std::max(applications_.delay, application.delay);
    applications_.refuse_sessions |= application.refuse_sessions;
  }
  void perform(const RunOut& shortage, Turn /*turn*/) {
    const std::lock_guard guard(referee_);
    referee_.shortages[static_cast<std::size_t>(shortage.of)] = shortage;
  }
  void perform(const Disk& disk, Turn /*turn*/) { driver_->set_disk(disk); }
  void perform(const Sleep& sleep, Turn /*turn*/) { rt::runtime().sleep_until(rt::now() + sleep.duration); }
  void perform(const Inject& inject, Turn /*turn*/) { arm(inject.fault); }

  // At any time so far.
  template <typename Value>
  bool application_has(Value Application::* habit) {
    const std::lock_guard guard(referee_);
    return applications_.*habit != Value{};
  }

  void perform(const ScriptedPeer& script, Turn turn) {
    if (script.role == Side::server) {
      conditions_.silence_server(false);
      judge(turn.step, 0, servers_.start_scripted(script.server, script.mutations));
      return;
    }
    const ScriptedPeer::Outcome outcome = servers_.meet(script, existing(script.path),
                                                        turn.alone && !application_has(&Application::delay) &&
                                                            !application_has(&Application::refuse_sessions));
    if (scenario_.lenient || script.outcome == ScriptedPeer::Outcome::any || script.outcome == outcome)
      return;
    wrong_outcome(turn.step, fmt::format("it was {}", peer_outcome_names[static_cast<std::size_t>(outcome)]));
  }

  void perform(const Expect& expect, Turn turn) {
    const std::string complaint = await_expectation(expect, scenario_, endpoints_, referee_);
    if (!scenario_.lenient && !complaint.empty()) wrong_outcome(turn.step, complaint);
  }

  void perform(const Converge& /*converge*/, Turn turn) {
    stage_.pipeline.disarm_all();
    kernel_faults_.disarm_all();
    driver_->set_application({});
    driver_->set_disk({});
    for (const auto resource : {RunOut::Resource::threads, RunOut::Resource::descriptors})
      perform(RunOut{.of = resource, .times = 0}, turn);
    conditions_.clear();
    for (int server = 0; server < scenario_.servers; ++server) servers_.restore(server);
    if (!turn.alone) return;
    wait_for_loads();
    check_convergence(scenario_, referee_, endpoints_, workload_);
    check_client_rests(turn);
    check_servers_idle();
  }

  void perform(const Parallel& parallel, Turn turn) {
    {
      std::vector<rt::Thread> threads;
      threads.reserve(parallel.branches.size());
      for (const Steps& branch : parallel.branches) {
        threads.emplace_back("branch", [this, &branch] { guarded([&] { take(branch, false); }); });
        if (!threads.back().running()) throw RigBroke("cannot start a thread for a parallel branch");
      }
    }
    check_client_rests(turn);
  }

  void perform(const Repeat& repeat, Turn turn) {
    for (int round = 0; round < repeat.times; ++round) take(repeat.steps, turn.alone);
  }

  const Scenario& scenario_;
  Stage& stage_;
  Referee referee_;
  KernelFaults kernel_faults_;
  OverlapCheck overlap_;  // Under the referee's lock.
  std::unique_ptr<Driver> driver_;
  Endpoints endpoints_;
  Servers& servers_ = endpoints_.servers;
  Sessions& sessions_ = endpoints_.sessions;
  NetworkConditions conditions_;
  Workload workload_;
  // Under the referee's lock.
  std::exception_ptr failure_;
  Application applications_;  // The worst of them.
};

}  // namespace

void play(const Scenario& scenario, Stage& stage) {
  Player(scenario, stage).play();
}

bool runs_out(Stage& stage, RunOut::Resource resource, bool vital) {
  return stage.referee != nullptr && stage.referee->runs_out(resource, vital);
}

void observe(Stage& stage, const rtrs::rt::Note& note, Label label) {
  if (stage.referee != nullptr) stage.referee->observe(note, label);
}

}  // namespace verbstorm::scenario
