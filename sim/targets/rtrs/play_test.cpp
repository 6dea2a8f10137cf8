#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "sim/targets/rtrs/run/run.hpp"
#include "sim/targets/rtrs/yaml.hpp"

namespace verbstorm::scenario {
namespace {

using testing::HasSubstr;

run::Outcome outcome_of(const std::string& text) {
  return scenario::run_isolated(parse_scenario(text, "test.yaml"), {});
}

// "kind: message" of its first error, or "pass".
std::string verdict_of(const std::string& text) {
  const RunResult result = outcome_of(text).result;
  if (const Finding* error = first_error(result)) return error->kind + ": " + error->message;
  return result.verdict == Verdict::pass ? "pass" : result.reason;
}

TEST(Play, AStepWithTheWrongOutcomeFailsUnlessLenient) {
  const std::pair<std::string, const char*> cases[] = {
      {"steps: [open: {error: any}]", "it succeeded"},
      {"steps: [open, open]", "EISCONN"},
      {"steps: [stop_server, open: {error: ENOMEM}]", "ECONNRESET"},
      {"steps: [io: 3]", "3 of 3 requests failed, the first with ENOTCONN"},
      {"steps: [open, io: {errors: all, wait: false}]", "1 of 1 requests succeeded"},
      {"steps: [open, application: {fail_requests: EROFS}, io]", "EROFS"},
      {"steps: [open, expect: {state: disconnected, within: 5s}]", "path 0 is connected"},
      {"steps: [expect: {state: connected}]", "no such path"},
      {"steps: [open, io: 2, expect: {writes: 2..}]", "writes is 1"},
      {"steps: [open, expect: {side: server, last_error: EIO}]", "has not failed"},
      {"steps: [scripted_client: {outcome: dropped}]", "it was served"},
      {"steps: [scripted_client: {outcome: served, twists: [{set: heartbeat.immediate_type, to: 7}]}]",
       "it was ignored"},
  };
  for (const auto& [text, complaint] : cases) {
    EXPECT_THAT(verdict_of(text), testing::AllOf(HasSubstr("wrong-outcome"), HasSubstr(complaint))) << text;
    EXPECT_EQ(verdict_of("lenient: true\n" + text), "pass") << text;
  }
}

TEST(Play, ALoadThatIsLongOverWhenItsOutageComesHasTestedNothing) {
  const auto verdict = [](const std::string& load, const std::string& between, const std::string& outage) {
    return verdict_of("client: {paths: 2}\nsteps: [open, io: {depth: 2, " + load + "}, " + between + outage +
                      ", wait_io]");
  };
  for (const char* outage : {"link_down: 0", "blackhole: 1", "disconnect: 0", "remove_device: 1",
                             "repeat: {times: 1, steps: [reconnect: 0]}"}) {
    EXPECT_THAT(verdict("count: 8, wait: false", "sleep: 1s, ", outage), HasSubstr("load-ended-early"))
        << outage;
    EXPECT_THAT(verdict("for: 100ms, wait: false", "io: {for: 1s}, ", outage), HasSubstr("load-ended-early"))
        << outage;
    EXPECT_EQ(verdict("count: 8, wait: false", "", outage), "pass") << outage;
    EXPECT_EQ(verdict("until: wait_io", "sleep: 1s, ", outage), "pass") << outage;
    EXPECT_EQ(verdict("for: 2s, wait: false", "sleep: 1s, ", outage), "pass") << outage;
  }
  EXPECT_EQ(verdict("count: 8, wait: false", "sleep: 1s, ", "wait_io, stop_server"), "pass");
}

TEST(Play, ALastingLoadGoesOnForAsLongAsItIsAsked) {
  EXPECT_EQ(verdict_of("steps: [open, io: {for: 1s, mix: write}, expect: {writes: 500..1000}]"), "pass");
  EXPECT_EQ(verdict_of("steps: [open, io: {until: wait_io, mix: write}, sleep: 2s, wait_io, sleep: 5s, "
                       "expect: {writes: 1000..2001}]"),
            "pass");
  EXPECT_EQ(verdict_of("steps: [open, io: {until: wait_io}]"), "pass");
  EXPECT_THAT(verdict_of("steps: [open, io: {until: wait_io}, sleep: 1s, stop_server, sleep: 1s, wait_io]"),
              HasSubstr("requests failed"));
  EXPECT_THROW(parse_scenario("steps: [io: {count: 5, for: 1s}]", "test.yaml"), BadInput);
}

TEST(Play, ARequestMayTakeNoLongerThanItsBound) {
  const std::string steps = "steps: [open, application: {delay: 300ms}, io: {count: 2, max_latency: ";
  EXPECT_THAT(verdict_of(steps + "200ms}]"), HasSubstr("slow-request: a write took 0.300 s"));
  EXPECT_EQ(verdict_of(steps + "400ms}]"), "pass");
}

TEST(Play, AServerThatCrashesTellsNobody) {
  const std::string then =
      ", sleep: 1s, expect: {state: connected}, expect: {state: disconnected, within: 60s}, "
      "start_server, expect: {state: connected, within: 60s}, io]";
  EXPECT_EQ(verdict_of("steps: [open, crash_server" + then), "pass");
  EXPECT_THAT(verdict_of("steps: [open, stop_server" + then), HasSubstr("wrong-outcome"));
  EXPECT_EQ(verdict_of("steps: [open, crash_server, converge]"), "pass");
}

TEST(Play, AFaultThatNeverFiresFailsUnlessLenient) {
  const std::string text = "faults: [{at: rdma_connect, nth: 99, fail: EIO}]\nsteps: [open]";
  EXPECT_THAT(verdict_of(text), HasSubstr("unfired-fault"));
  EXPECT_EQ(verdict_of("lenient: true\n" + text), "pass");
}

TEST(Play, ASessionThatCannotComeBackIsAFinding) {
  // The handshake takes longer than this, so the server never lets a path in.
  Scenario scenario = parse_scenario("lenient: true\nsteps: [converge]", "test.yaml");
  scenario.server.handshake_timeout = 1ns;
  const RunResult result = scenario::run_isolated(scenario, {}).result;
  ASSERT_NE(first_error(result), nullptr);
  EXPECT_EQ(first_error(result)->kind, "no-recovery") << first_error(result)->message;
}

TEST(Play, ARequestThatAScriptSwallowsIsShakenOff) {
  EXPECT_EQ(
      verdict_of(
          "steps: [scripted_server: {twists: [omit: response]}, open, io: {errors: all}, io, converge]"),
      "pass");
}

TEST(Play, EveryStepIsSafeBesideItselfInAnyState) {
  for (const char* before : {"[stop_server]", "[open]", "[open, io: {count: 40, depth: 8, wait: false}]"}) {
    for (Step step : step_kinds()) {
      if (auto* inject = std::get_if<Inject>(&step.action))
        inject->fault = faults::parse_fault("at=alloc,fail=ENOMEM");
      Scenario scenario = parse_scenario(std::string("lenient: true\nsteps: ") + before, "test.yaml");
      scenario.steps.push_back({Parallel{{{step, step}, {step}, {{Close{}}}}}});
      scenario.steps.push_back({Converge{}});
      const RunResult result = scenario::run_isolated(scenario, {}).result;
      EXPECT_EQ(result.verdict, Verdict::pass) << to_yaml(scenario) << result.reason;
    }
  }
}

// The most verbs objects alive at once, as the trace shows them made and destroyed.
int peak_objects(const RunResult& result) {
  int alive = 0;
  int peak = 0;
  for (const TraceLine& line : result.trace) {
    const std::string call = line.text.substr(0, line.text.find(' '));
    const auto has = [&](const char* word) { return call.find(word) != std::string::npos; };
    if (has("_create_") || has("_alloc_") || has("_reg_mr") || call == "CONNECT_REQUEST")
      peak = std::max(peak, ++alive);
    if (has("_destroy_") || has("_dealloc_") || has("_dereg_")) --alive;
  }
  EXPECT_EQ(alive, 0);
  return peak;
}

TEST(Play, AThousandReconnectsLeaveObjectsAndMemoryFlat) {
  const auto reconnecting = [](const std::string& times) {
    return outcome_of("steps: [open, repeat: {times: " + times +
                      ", steps: [reconnect, io: 2, sleep: 10ms]}, expect: {reconnects: " + times + "}]");
  };
  const run::Outcome few = reconnecting("20");
  const run::Outcome many = reconnecting("1000");
  ASSERT_EQ(few.result.verdict, Verdict::pass);
  ASSERT_EQ(many.result.verdict, Verdict::pass);
  // The server's old path overlaps its new one by as much as the schedule has it, and by one path at most.
  EXPECT_GT(peak_objects(few.result), 20);
  EXPECT_LE(peak_objects(many.result), peak_objects(few.result) + 12);
  EXPECT_GT(few.peak_heap_blocks, 20U);
  EXPECT_LE(many.peak_heap_blocks, few.peak_heap_blocks + 30);
}

}  // namespace
}  // namespace verbstorm::scenario
