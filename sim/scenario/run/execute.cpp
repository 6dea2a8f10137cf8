#include "sim/scenario/run/execute.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <malloc.h>

#include <algorithm>
#include <mutex>

#include "sim/core/thread_environment.hpp"
#include "sim/fabric/fabric.hpp"
#include "sim/host/network.hpp"
#include "sim/interpose/pipeline.hpp"
#include "sim/scenario/run/fiber_runtime.hpp"
#include "sim/scenario/run/hang.hpp"
#include "sim/scenario/run/heap_watch.hpp"
#include "sim/scenario/run/thread_runtime.hpp"

namespace verbstorm::run {
namespace {

using namespace std::chrono_literals;
using scenario::Scenario;

// Enough for any story, and a bound on the trace of a long transfer.
constexpr std::size_t data_lines_in_a_row = 400;
// A real machine may be emulated, sanitized and busy.
constexpr Duration real_slack = 30s;

// What both kinds of backend have between the provider and the stack.
class Rig {
 public:
  Rig(Environment& environment, const Provider& provider, Network& network, const Options& options,
      Witness& witness, bool tracing)
      : witness_(witness),
        recorder_(environment, witness, tracing),
        pipeline_(environment, recorder_, provider,
                  {.visits_per_point = options.visits_per_point, .data_lines = data_lines_in_a_row}),
        heap_(environment.threaded(), tracing),
        stage{environment, recorder_, pipeline_, network, options.backend} {
    witness.recorder = &recorder_;
  }
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig() { witness_.recorder = nullptr; }

  HeapWatch& heap() { return heap_; }

  Summary finish() {
    for (const faults::Visit& visit : pipeline_.reached()) witness_.on_visit(visit);
    const std::lock_guard guard(stage.environment);
    pipeline_.checker().finish();
    if (std::optional<Finding> leak = heap_.leaks()) recorder_.report(std::move(*leak));
    return {recorder_.hash(), heap_.peak()};
  }

 private:
  Witness& witness_;
  Recorder recorder_;
  interpose::Pipeline pipeline_;
  HeapWatch heap_;

 public:
  scenario::Stage stage;
};

// Setting up or tearing down takes no virtual time, and some scheduling points for each chunk of each path.
std::uint64_t points_of_setup(const Scenario& scenario) {
  constexpr std::uint64_t for_each_chunk = 1000;
  int depth = scenario.server.queue_depth;
  for_each_step(scenario.steps, [&](const scenario::Step& step) {
    if (const auto* start = std::get_if<scenario::StartServer>(&step.action); start && start->settings)
      depth = std::max(depth, start->settings->queue_depth);
  });
  const scenario::ClientSettings& client = scenario.client;
  const int connections = client.paths * (1 + client.io_connections + client.poll_connections);
  return for_each_chunk * static_cast<std::uint64_t>(depth) * static_cast<std::uint64_t>(connections);
}

// Otherwise each run hands its memory back to the kernel, and the next one faults it in again.
void keep_freed_memory() {
  constexpr int bytes = 16 << 20;
  [[maybe_unused]] static const int done =
      ::mallopt(M_TRIM_THRESHOLD, 2 * bytes) + ::mallopt(M_MMAP_THRESHOLD, bytes);
}

Summary simulate(const Scenario& scenario, const Options& options, Witness& witness, bool tracing) {
  keep_freed_memory();
  if (tracing) witness.on_device("sim-" + options.profile);
  // The symboliser sets itself up at its first use, which must not look like one task's doing.
  if (tracing && sched::tsan::enabled) symbolise(capture_stack());
  const auto strategy = strategy_for(
      options.schedule, options.seed, [&](const std::string& why) { witness.on_divergence(why); },
      [&](const sched::Choice& choice) { witness.on_choice(choice); });
  sched::FiberEnvironment environment(*strategy, options.seed);
  environment.scheduler().allow_points_per_tick(points_of_setup(scenario));
  const NetworkShape shape = network_shape(scenario);
  Fabric fabric(environment, profile_named(options.profile), shape);
  Rig rig(environment, Fabric::provider(), fabric.network(), options, witness, tracing);
  const FiberRuntime runtime(environment, rig.stage, rig.heap(), shape.paths);

  const sched::Ending ending =
      environment.scheduler().run("scenario", [&] { play(scenario, rig.stage); }, duration_bound(scenario));
  if (std::optional<Finding> hang = explain_ending(ending, environment, rig.stage)) {
    const std::lock_guard guard(environment);
    rig.stage.recorder.report(std::move(*hang));
  }
  return rig.finish();
}

std::string device_names(Network& network, const NetworkShape& shape) {
  std::vector<std::string> names;
  for (int link = 0; link < shape.links; ++link) {
    for (const Side side : {Side::client, Side::server}) names.push_back(network.device({link, side}));
  }
  return fmt::format("{}", fmt::join(names, ","));
}

// Fires once `limit` has passed, injected delay aside.
void watch_for_hang(scenario::Stage& stage, ThreadRuntime& runtime, Duration limit, TimerId& timer) {
  Environment& environment = stage.environment;
  const Time due = limit + environment.injected_delay();
  if (environment.now() < due) {
    timer = environment.call_at(due + 1s, [&, limit] { watch_for_hang(stage, runtime, limit, timer); });
    return;
  }
  stage.recorder.report(explain_overdue(runtime.describe_waits(), stage));
}

Summary run_on_devices(const Scenario& scenario, const Options& options, Witness& witness, bool tracing) {
  const NetworkShape shape = network_shape(scenario);
  const std::unique_ptr<Network> network = host::make_network(options.backend, shape);
  witness.on_device(device_names(*network, shape));
  ThreadEnvironment environment(options.seed);
  if (witness.delaying != nullptr) environment.show_delays_in(*witness.delaying);
  Rig rig(environment, interpose::real_provider(), *network, options, witness, tracing);
  ThreadRuntime runtime(environment, rig.stage, rig.heap(), shape.paths, options.schedule.pauses);

  TimerId watchdog = 0;
  {
    const std::lock_guard guard(environment);
    watch_for_hang(rig.stage, runtime, duration_bound(scenario) + real_slack, watchdog);
  }
  runtime.run_as_task("scenario", [&] { play(scenario, rig.stage); });
  {
    const std::lock_guard guard(environment);
    environment.cancel(watchdog);
  }
  return rig.finish();
}

}  // namespace

Summary execute(const Scenario& scenario, const Options& options, Witness& witness, bool tracing) {
  return (options.backend == "sim" ? simulate : run_on_devices)(scenario, options, witness, tracing);
}

Duration wall_clock_limit(const Scenario& scenario, const Options& options) {
  // In the simulator the scheduler catches every hang but a loop with no scheduling point in it.
  const Duration bound = duration_bound(scenario);
  const Duration setup = points_of_setup(scenario) * 1us;
  return setup + (options.backend == "sim" ? 60s + bound / 100 : 2 * bound + 10 * real_slack);
}

}  // namespace verbstorm::run
