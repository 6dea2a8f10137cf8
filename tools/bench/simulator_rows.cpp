#include <fmt/format.h>
#include <sys/resource.h>

#include <cmath>

#include "sim/core/files.hpp"
#include "tools/bench/json.hpp"
#include "tools/bench/rows.hpp"
#include "tools/rtrs-blk/rig/programs.hpp"

namespace verbstorm::bench {
namespace {

struct Timing {
  double nanoseconds = 0;  // For each iteration.
  double grown_kibibytes = 0;
};

// Each in a new process, so that the memory it takes is its own.
Timing micro(const std::string& name, const std::string& runner = "") {
  const blk::TemporaryFolder folder;
  const std::string command = fmt::format(
      "{} '{}' '--benchmark_filter=^{}($|/iter)' --benchmark_min_time=0.4 --benchmark_format=json > {}",
      runner, (own_program().parent_path() / "bench-micro").string(), name, folder / "out");
  blk::must_run(command);
  auto numbers = numbers_in(folder / "out");
  if (numbers["/benchmarks/0/real_time"] <= 0) throw std::runtime_error(read_file(folder / "out"));
  return {numbers["/benchmarks/0/real_time"], numbers["/benchmarks/0/grown_kib"]};
}

double campaign_rate(const std::string& arguments, const std::string& program = "verbstorm") {
  const blk::TemporaryFolder folder;
  blk::must_run(fmt::format("'{}' fuzz --seed 1 {} --out {} --json {}", program, arguments, folder / "out",
                            folder / "json"));
  const auto numbers = numbers_in(folder / "json");
  return numbers.at("/runs") / numbers.at("/seconds");
}

// The manual's example, mended, so that any finding fails the measurement.
double program_rate(const std::string& arguments) {
  const blk::TemporaryFolder folder;
  const std::string program = own_program().parent_path() / "bench-connection";
  blk::must_run(fmt::format(
      "verbstorm exec --fuzz {0} --out {1} --server \"'{2}' server {{addr}}\" -- '{2}' client {{addr}}",
      arguments, folder / "out", program));
  const auto numbers = numbers_in(folder / "out/campaign.json");
  return numbers.at("/runs") / numbers.at("/seconds");
}

// Of any process that this one has started, however indirectly.
double peak_mebibytes() {
  rusage usage{};
  ::getrusage(RUSAGE_CHILDREN, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

}  // namespace

void measure_simulation(const Plan& plan) {
  for (int repeat = 0; repeat < plan.repeats; ++repeat) {
    const double simulated = 1e9 / micro("simulate/plain").nanoseconds;
    const double real = 1e9 / micro("run_on_rxe", "verbstorm vm --").nanoseconds;
    plan.record("open-io-close", simulated, real);
    plan.record("per-core", simulated, real);
  }
}

void measure_switch(const Plan& plan) {
  for (int repeat = 0; repeat < plan.repeats; ++repeat) {
    plan.record("point", micro("scheduling_point").nanoseconds / 2, micro("bare_switch").nanoseconds / 2);
  }
}

void measure_scaling(const Plan& plan) {
  for (int repeat = 0; repeat < plan.repeats; ++repeat) {
    for (const std::string what : {"paths", "requests", "time"}) {
      const Timing large = micro("simulate/many_" + what);
      const Timing small = micro("simulate/" + (what == "paths" ? "plain" : what));
      plan.record(what + "-time", large.nanoseconds / 1e6, small.nanoseconds / 1e6);
      plan.record(what + "-memory", large.grown_kibibytes, small.grown_kibibytes);
    }
  }
}

void measure_fuzzing(const Plan& plan) {
  for (int repeat = 0; repeat < plan.repeats; ++repeat) {
    const double one = campaign_rate("--time 3s --jobs 1");
    plan.record("one-job", one, one);
    plan.record("two-jobs", campaign_rate("--time 3s --jobs 2"), one);
  }
}

void measure_against_release(const Plan& plan) {
  const std::filesystem::path tree =
      blk::must_run("printf %s \"$('" VERBSTORM_SOURCE_DIR "/ci/released' 2>/dev/null)\"");
  if (tree.empty()) throw std::runtime_error("ci/released cannot build the last release; run it to see why");
  const std::string released = tree / "build/release/bin/verbstorm";
  std::vector<std::string> files;
  for (const char* folder : {"connect", "multipath", "reconnect", "removal", "teardown"}) {
    for (const std::filesystem::path& file : std::filesystem::directory_iterator(tree / "scenarios" / folder))
      files.push_back(file);
  }
  for (int repeat = 0; repeat < plan.repeats; ++repeat) {
    double ours = 0;
    double theirs = 0;
    for (const std::string& file : files) {
      const std::string arguments = fmt::format("'{}' --runs 100", file);
      ours += std::log(campaign_rate(arguments));
      theirs += std::log(campaign_rate(arguments, released));
    }
    const auto count = static_cast<double>(files.size());
    plan.record("same-scenarios", std::exp(ours / count), std::exp(theirs / count));
    plan.record("own-scenarios", campaign_rate("--time 3s"), campaign_rate("--time 3s", released));
  }
}

void measure_program_fuzzing(const Plan& plan) {
  for (int repeat = 0; repeat < plan.repeats; ++repeat) {
    const double one = program_rate("--backend sim --time 5s");
    const double real = program_rate("--time 20s");
    plan.record("one-job", one, real);
    plan.record("per-core", one, real);
    plan.record("two-jobs", program_rate("--backend sim --time 5s --jobs 2"), one);
  }
}

void measure_program_memory(const Plan& plan) {
  program_rate(fmt::format("--backend sim --jobs 2 --runs {}", plan.fuzz_runs / 10));
  const double after_a_tenth = peak_mebibytes();
  program_rate(fmt::format("--backend sim --jobs 2 --runs {}", plan.fuzz_runs));
  plan.record("peak", peak_mebibytes(), after_a_tenth);
}

// A peak only rises, so the short campaign comes first and there is no repeat.
void measure_worker_memory(const Plan& plan) {
  campaign_rate(fmt::format("--runs {}", plan.fuzz_runs / 10));
  const double after_a_tenth = peak_mebibytes();
  campaign_rate(fmt::format("--runs {}", plan.fuzz_runs));
  plan.record("worker", peak_mebibytes(), after_a_tenth);
}

}  // namespace verbstorm::bench
