// In the guest, any thread may stall for milliseconds at any moment. A scenario of the library whose outcome
// depends on that would fail there once in a hundred runs; here it fails every time, with its story.

#include <gtest/gtest.h>

#include <filesystem>

#include "fuzz/search/runner.hpp"
#include "sim/report/story.hpp"
#include "sim/targets/rtrs/search/target.hpp"
#include "sim/targets/rtrs/yaml.hpp"

namespace verbstorm::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr const char* library = VERBSTORM_SOURCE_DIR "/scenarios/";

void expect_to_pass(const scenario::Scenario& scenario, const std::string& profile, std::uint64_t seeds,
                    const sched::PauseLimits& pauses) {
  const auto target = make_target(scenario::TargetSettings{scenario, {.profile = profile}});
  scenario::Scenario on_profile = scenario;
  on_profile.profile = profile;
  const run::InputPtr input = target->load(to_yaml(on_profile));
  const run::Schedule schedule{.pauses = true, .pause_limits = pauses};
  const auto runner =
      run_in_batches({seeds, [&](std::uint64_t seed) { return run::Case{input, seed, schedule}; }}, 1);
  while (!runner->finished()) {
    if (const std::optional<Ended> failed = runner->next(1s))
      FAIL() << report::story(input->run(failed->index, schedule).result);
  }
  EXPECT_EQ(runner->unreported().runs, seeds);
}

void expect_steady(const std::string& file, const std::string& device, std::uint64_t seeds) {
  const scenario::Scenario scenario = scenario::load_scenario(file);
  if (why_skipped(scenario, parse_backend(device), device) || why_skipped(scenario, Backend::sim, device))
    return;
  expect_to_pass(scenario, device, seeds,
                 {.most = 100, .odds = 4, .longest_short = 16ms, .until_timeouts = false});
}

// Without time of its own for the late reconnect, one run in fifteen is a false no-recovery.
TEST(Convergence, APauseAfterTheDeadlineIsNotTheStacksFault) {
  const std::string file = std::string(library) + "regressions/swallowed-request-then-late-connect.yaml";
  expect_to_pass(scenario::load_scenario(file), "rxe", 500, {});
}

class SlowMachine : public testing::TestWithParam<std::string> {};

TEST_P(SlowMachine, WhatRunsOnTheDeviceKeepsItsOutcome) {
  int files = 0;
  for (const std::filesystem::path& file : std::filesystem::recursive_directory_iterator(library)) {
    if (file.extension() != ".yaml" || file.parent_path().filename() == "kernel") continue;
    expect_steady(file, GetParam(), 100);
    ++files;
  }
  EXPECT_GT(files, 100);
}

// A scan of the paths that is not repeated misses both in about one run of a hundred.
TEST_P(SlowMachine, ARequestFindsAPathWhileTwoTakeTurnsToGoDown) {
  expect_steady(std::string(library) + "multipath/many-callers.yaml", GetParam(), 1000);
}

INSTANTIATE_TEST_SUITE_P(Devices, SlowMachine, testing::Values("rxe", "siw"));

}  // namespace
}  // namespace verbstorm::fuzz
