// In the guest, any thread may stall for milliseconds at any moment. A scenario of the library whose outcome
// depends on that would fail there once in a hundred runs; here it fails every time, with its story.

#include <gtest/gtest.h>

#include <filesystem>

#include "fuzz/search.hpp"
#include "sim/report/story.hpp"
#include "sim/scenario/yaml.hpp"

namespace verbstorm::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr const char* library = VERBSTORM_SOURCE_DIR "/scenarios/";

void expect_to_pass(const scenario::Scenario& scenario, const std::string& profile, std::uint64_t seeds,
                    const sched::PauseLimits& pauses) {
  const auto make = [&](std::uint64_t seed) {
    return Trial{scenario,
                 {.profile = profile, .seed = seed, .schedule = {.pauses = true, .pause_limits = pauses}}};
  };
  const std::unique_ptr<Search> search = search_in_batches({seeds, make}, 1);
  while (!search->finished()) {
    const std::optional<Hit> hit = search->next(1s);
    if (hit) FAIL() << report::story(run::run_isolated(scenario, make(hit->index).options).result);
  }
  EXPECT_EQ(search->tally().runs, seeds);
}

void expect_steady(const std::string& file, const std::string& device, std::uint64_t seeds) {
  const scenario::Scenario scenario = scenario::load_scenario(file);
  if (why_skipped(scenario, device, device) || why_skipped(scenario, "sim", device)) return;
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
