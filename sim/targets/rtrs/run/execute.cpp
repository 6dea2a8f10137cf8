#include "sim/targets/rtrs/run/execute.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <malloc.h>

#include <algorithm>
#include <mutex>

#include "sim/core/thread_environment.hpp"
#include "sim/fabric/fabric.hpp"
#include "sim/interpose/hang_watch.hpp"
#include "sim/net/network.hpp"
#include "sim/targets/rtrs/run/fiber_runtime.hpp"
#include "sim/targets/rtrs/run/hang.hpp"
#include "sim/targets/rtrs/run/heap_watch.hpp"
#include "sim/targets/rtrs/run/thread_runtime.hpp"

namespace verbstorm::scenario {
namespace {

using namespace std::chrono_literals;

// Enough for any story, and a bound on the trace of a long transfer.
constexpr std::size_t data_lines_in_a_row = 400;
// A real machine may be emulated, sanitized and busy.
constexpr Duration real_slack = 30s;

// What both kinds of backend have between the provider and the stack.
class Rig {
 public:
  Rig(Environment& environment, const Provider& provider, Network& network, const Options& options,
      Observer& observer, bool tracing)
      : observer_(observer),
        recorder_(environment, observer, tracing),
        pipeline_(environment, recorder_, provider,
                  {.visits_per_point = options.visits_per_point, .data_lines = data_lines_in_a_row}),
        heap_(environment.threaded(), tracing),
        stage{environment, recorder_, pipeline_, network} {
    observer.recorder = &recorder_;
  }
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig() { observer_.recorder = nullptr; }

  HeapWatch& heap() { return heap_; }

  Summary finish() {
    for (const faults::Visit& visit : pipeline_.reached()) observer_.on_visit(visit);
    const std::lock_guard guard(stage.environment);
    pipeline_.checker().finish();
    if (std::optional<Finding> leak = heap_.leaks()) recorder_.report(std::move(*leak));
    return {recorder_.hash(), heap_.peak()};
  }

 private:
  Observer& observer_;
  Recorder recorder_;
  interpose::Pipeline pipeline_;
  HeapWatch heap_;

 public:
  Stage stage;
};

// Setting up or tearing down takes no virtual time, and some scheduling points for each chunk of each path.
std::uint64_t points_of_setup(const Scenario& scenario) {
  constexpr std::uint64_t for_each_chunk = 1000;
  int depth = scenario.server.queue_depth;
  for_each_step(scenario.steps, [&](const Step& step) {
    if (const auto* start = std::get_if<StartServer>(&step.action); start && start->settings)
      depth = std::max(depth, start->settings->queue_depth);
  });
  const ClientSettings& client = scenario.client;
  const int connections = scenario.all_paths() * (1 + client.io_connections + client.poll_connections);
  return for_each_chunk * static_cast<std::uint64_t>(depth) * static_cast<std::uint64_t>(connections);
}

// Otherwise each run hands its memory back to the kernel, and the next one faults it in again.
void keep_freed_memory() {
  constexpr int bytes = 16 << 20;
  [[maybe_unused]] static const int done =
      ::mallopt(M_TRIM_THRESHOLD, 2 * bytes) + ::mallopt(M_MMAP_THRESHOLD, bytes);
}

Summary simulate(const Scenario& scenario, const Options& options, Observer& observer, bool tracing) {
  keep_freed_memory();
  if (tracing) observer.on_device("sim-" + options.profile);
  // The symboliser sets itself up at its first use, which must not look like one task's doing.
  if (tracing && sched::tsan::enabled) symbolise(capture_stack());
  const auto strategy = run::strategy_for(
      options.schedule, options.seed, [&](const std::string& why) { observer.on_divergence(why); },
      [&](const sched::Choice& choice) { observer.on_choice(choice); });
  sched::FiberEnvironment environment(*strategy, options.seed);
  environment.scheduler().allow_points_per_tick(points_of_setup(scenario));
  const NetworkShape shape = network_shape(scenario);
  Fabric fabric(environment, profile_named(options.profile), shape);
  Rig rig(environment, Fabric::provider(), fabric.network(), options, observer, tracing);
  const FiberRuntime runtime(environment, rig.stage, rig.heap(), shape.paths);

  const sched::StopReason ending =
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

Summary run_on_devices(const Scenario& scenario, const Options& options, Observer& observer, bool tracing) {
  const NetworkShape shape = network_shape(scenario);
  const std::unique_ptr<Network> network = host::make_network(name(options.backend), shape);
  observer.on_device(device_names(*network, shape));
  ThreadEnvironment environment(options.seed);
  if (observer.delaying != nullptr) environment.show_delays_in(*observer.delaying);
  Rig rig(environment, interpose::real_provider(), *network, options, observer, tracing);
  ThreadRuntime runtime(environment, rig.stage, rig.heap(), shape.paths, options.schedule.pauses);

  {
    const interpose::HangWatch watch(environment, duration_bound(scenario) + real_slack, [&] {
      Finding hang = interpose::explain_hang(environment, rig.stage.pipeline, "the scenario does not finish");
      for (std::string& wait : runtime.describe_waits()) hang.details.push_back(std::move(wait));
      rig.stage.recorder.report(std::move(hang));
    });
    runtime.run_as_task("scenario", [&] { play(scenario, rig.stage); });
  }
  return rig.finish();
}

}  // namespace

Summary execute(const Scenario& scenario, const Options& options, Observer& observer, bool tracing) {
  return (options.backend == Backend::sim ? simulate : run_on_devices)(scenario, options, observer, tracing);
}

Duration wall_clock_limit(const Scenario& scenario, const Options& options) {
  // In the simulator the scheduler catches every hang but a loop with no scheduling point in it.
  const Duration bound = duration_bound(scenario);
  const Duration setup = points_of_setup(scenario) * 1us;
  return setup + (options.backend == Backend::sim ? 60s + bound / 100 : 2 * bound + 10 * real_slack);
}

}  // namespace verbstorm::scenario
