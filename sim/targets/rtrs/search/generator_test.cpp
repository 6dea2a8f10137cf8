#include "sim/targets/rtrs/search/generator.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/Gen.h>

#include <algorithm>
#include <set>

#include "sim/faults/names.hpp"
#include "sim/targets/rtrs/run/run.hpp"
#include "sim/targets/rtrs/search/draw_fault.hpp"
#include "sim/targets/rtrs/search/simplify.hpp"
#include "sim/targets/rtrs/yaml.hpp"

namespace verbstorm::scenario {
namespace {

void expect_round_trip(Scenario scenario) {
  scenario.name = "generated";
  const std::string text = to_yaml(scenario);
  try {
    EXPECT_TRUE(parse_scenario(text, "generated.yaml") == scenario) << text;
  } catch (const BadInput& error) {
    ADD_FAILURE() << error.what() << "\n" << text;
  }
}

TEST(Generator, EveryScenarioIsAFileThatReadsBackTheSame) {
  for (std::uint64_t seed = 0; seed < 400 && !HasFailure(); ++seed) expect_round_trip(generate(seed));
}

TEST(Generator, SoIsEveryShrinkOfOneAndNoneIsLarger) {
  for (std::uint64_t seed = 0; seed < 12 && !HasFailure(); ++seed) {
    const rc::Shrinkable<Scenario> root = scenarios()(rc::Random(seed));
    rc::Seq<rc::Shrinkable<Scenario>> shrinks = root.shrinks();
    while (const auto shrink = shrinks.next()) {
      expect_round_trip(shrink->value());
      EXPECT_LE(size_of(shrink->value()), size_of(root.value()));
    }
  }
}

TEST(Generator, ShrinkingComesToAnEnd) {
  for (std::uint64_t seed = 0; seed < 5; ++seed) {
    Scenario scenario = generate(seed);
    int rounds = 0;
    for (auto next = simpler(scenario); !next.empty(); next = simpler(scenario)) {
      scenario = next.back();
      ASSERT_LT(++rounds, 2000);
    }
    EXPECT_EQ(size_of(scenario), 1U);
  }
}

TEST(Generator, EachRunLacksSomeStepsButTogetherTheyUseThemAll) {
  std::set<std::string_view> all;
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    const Scenario scenario = generate(seed);
    EXPECT_EQ(name(scenario.steps.back()), "converge");
    for_each_step(scenario.steps, [&](const Step& step) { all.insert(name(step)); });
  }
  for (const char* step :
       {"open",      "close",    "add_path",  "remove_path",  "disconnect",      "reconnect",
        "policy",    "io",       "link_down", "remove_route", "remove_device",   "add_device",
        "blackhole", "loss",     "heal",      "stop_server",  "start_server",    "sleep",
        "inject",    "parallel", "repeat",    "crash_server", "scripted_client", "scripted_server",
        "disk",      "probe"}) {
    EXPECT_TRUE(all.contains(step)) << step;
  }
}

// A call that the stack begins to make must not go untested because nobody told the generator.
TEST(Generator, AimsAtEveryPointThatTheStackPassesAndThatCanFail) {
  const Scenario scenario = parse_scenario(
      "{server: {always_invalidate: true}, client: {invalidate_reads: true},"
      " steps: [open, io: {count: 8}, reconnect: {path: 0}, close]}",
      "tour.yaml");
  const std::vector<faults::Visit> visits =
      run_isolated(scenario, {.visits_per_point = 1}).processes.front().visits;
  ASSERT_GT(visits.size(), 30U);
  const std::vector<faults::Fault> drawable = drawable_faults();
  for (const faults::Fault& fault : faults::sweep_faults(visits)) {
    EXPECT_TRUE(std::ranges::any_of(drawable, [&](const faults::Fault& each) {
      return each.at.covers(fault.at);
    })) << faults::name(fault.at);
  }
}

}  // namespace
}  // namespace verbstorm::scenario
