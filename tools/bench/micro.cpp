// What is timed inside one process, with Google Benchmark.
#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <boost/context/fiber.hpp>

#include "sim/guest/guest.hpp"
#include "sim/sched/fiber_environment.hpp"
#include "sim/targets/rtrs/run/execute.hpp"
#include "sim/targets/rtrs/yaml.hpp"

namespace verbstorm::bench {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Both of these make two switches in an iteration: away, and back.
void bare_switch(benchmark::State& state) {
  namespace context = boost::context;
  context::fiber other([](context::fiber&& caller) {
    while (caller) caller = std::move(caller).resume();
    return std::move(caller);
  });
  for ([[maybe_unused]] auto turn : state) other = std::move(other).resume();
}
BENCHMARK(bare_switch);

// Of two tasks, the one that is not running.
class Alternate final : public sched::Strategy {
  std::size_t pick(const sched::Position&, std::span<const sched::Candidate>) override { return 1; }
};

void scheduling_point(benchmark::State& state) {
  // A run whose clock stands still for too many points is taken to be spinning.
  constexpr benchmark::IterationCount batch = 20'000;
  Alternate strategy;
  while (state.KeepRunningBatch(batch)) {
    sched::FiberEnvironment environment(strategy, 1);
    benchmark::IterationCount switches = 0;
    bool last = false;
    const auto take_turns = [&](bool self) {
      for (benchmark::IterationCount turn = 0; turn < batch; ++turn) {
        environment.scheduling_point({ObjectKind::atomic, 1});
        switches += std::exchange(last, self) != self;
      }
    };
    const auto both = [&] {
      const TaskId other = environment.scheduler().spawn("other", [&] { take_turns(true); });
      take_turns(false);
      environment.scheduler().join(other);
    };
    environment.scheduler().run("main", both, never);
    if (switches < 2 * batch - 4) return state.SkipWithError("the tasks did not take turns");
  }
}
BENCHMARK(scheduling_point);

// A run that goes wrong must not be timed.
class StrictObserver final : public run::Observer {
 public:
  void add(const TraceLine&) override {}
  void add(const Finding& finding) override {
    fmt::print(stderr, "the benchmark's scenario failed: {}: {}\n", finding.kind, finding.message);
    ::_exit(1);
  }
  void fault_fired(std::size_t) override {}
  void on_device(const std::string&) override { devices_made = Clock::now(); }
  void reached(std::string_view category, std::string_view) override {
    if (category == "step") last_step = Clock::now();
  }

  Clock::time_point devices_made;
  Clock::time_point last_step;
};

long peak_kibibytes() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

scenario::Scenario open_io_close(int paths, int requests, const std::string& before_close = "") {
  return scenario::parse_scenario(
      fmt::format("client: {{paths: {}}}\nsteps: [open, io: {{count: {}, size: 4KiB}}, {} close]", paths,
                  requests, before_close),
      "benchmark");
}

// As a fuzz worker runs it: checks on, tracing off, and a new seed each time.
void simulate(benchmark::State& state, const scenario::Scenario& scenario) {
  StrictObserver observer;
  scenario::Options options;
  const long before = peak_kibibytes();
  for ([[maybe_unused]] auto turn : state) {
    ++options.seed;
    scenario::execute(scenario, options, observer, false);
  }
  static const long at_start = before;
  state.counters["grown_kib"] = static_cast<double>(peak_kibibytes() - at_start);
}
BENCHMARK_CAPTURE(simulate, plain, open_io_close(1, 16));
BENCHMARK_CAPTURE(simulate, many_paths, open_io_close(scenario::max_paths, 16));
BENCHMARK_CAPTURE(simulate, requests, open_io_close(1, 500));
BENCHMARK_CAPTURE(simulate, many_requests, open_io_close(1, 5000));
BENCHMARK_CAPTURE(simulate, time, open_io_close(1, 16, "sleep: 300s,"));
BENCHMARK_CAPTURE(simulate, many_time, open_io_close(1, 16, "sleep: 3000s,"));

// Making and removing the devices is not counted.
void run_on_rxe(benchmark::State& state) {
  if (!host::inside_guest()) return state.SkipWithError("it runs only in the guest");
  scenario::Scenario scenario = open_io_close(1, 16);
  scenario.steps.push_back({scenario::Sleep{}});
  StrictObserver observer;
  scenario::execute(scenario, {.backend = Backend::rxe}, observer,
                    false);  // The emulator translates the code once.
  for ([[maybe_unused]] auto turn : state) {
    scenario::execute(scenario, {.backend = Backend::rxe}, observer, false);
    state.SetIterationTime(std::chrono::duration<double>(observer.last_step - observer.devices_made).count());
  }
}
BENCHMARK(run_on_rxe)->UseManualTime()->Iterations(3);

}  // namespace
}  // namespace verbstorm::bench

BENCHMARK_MAIN();
