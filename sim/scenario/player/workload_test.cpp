// A correct stack never sits on a request, so these tests bring a session that does.
#include "sim/scenario/player/workload.hpp"

#include <gmock/gmock.h>

#include "sim/fabric/fabric.hpp"
#include "sim/scenario/run/fiber_runtime.hpp"

namespace verbstorm::scenario {
namespace {

using Completions = std::vector<std::function<void(int)>>;

class SwallowingChannel final : public Channel {
 public:
  explicit SwallowingChannel(Completions& swallowed) : swallowed_(swallowed) {}
  int submit(const Transfer& /*transfer*/, bool /*may_wait*/, std::function<void(int)> done) override {
    swallowed_.push_back(std::move(done));
    return 0;
  }

 private:
  Completions& swallowed_;
};

// Its requests complete only when their path is taken down, and the path does not come back.
class SwallowingSession final : public ClientDriver {
 public:
  void close() override {}
  int control(PathControl::Verb verb, int /*path*/) override {
    for (const auto& done : std::exchange(swallowed_, {})) done(ECONNABORTED);
    return verb == PathControl::Verb::disconnect ? 0 : EHOSTUNREACH;
  }
  void set_policy(Policy /*policy*/) override {}
  std::vector<PathView> paths() override { return {{.number = 0, .connected = true}}; }
  std::unique_ptr<Channel> channel(const Io& /*io*/, std::span<std::byte> /*memory*/) override {
    return std::make_unique<SwallowingChannel>(swallowed_);
  }

 private:
  Completions swallowed_;
};

class SwallowingDriver final : public Driver {
 public:
  tl::expected<std::shared_ptr<ClientDriver>, int> open(int /*paths*/) override {
    return std::make_shared<SwallowingSession>();
  }
  tl::expected<std::shared_ptr<ServerDriver>, int> start_server(const ServerSettings& /*settings*/) override {
    return tl::unexpected(EOPNOTSUPP);
  }
  void set_application(const Application& /*application*/) override {}
};

void wait_for_a_swallowed_request(Stage& stage, Referee::Excuses excuses) {
  const Scenario scenario;
  Referee referee(scenario, stage);
  SwallowingDriver driver;
  Endpoints endpoints(scenario, stage, driver);
  Workload workload(scenario, referee, endpoints);
  ASSERT_EQ(endpoints.open(0), 0);  // With more, the referee would want to have seen them connect.
  referee.excuses = excuses;
  EXPECT_EQ(workload.run({}).first_error, ECONNABORTED);
  EXPECT_GE(referee.now().real, referee.bounds().request);
}

std::vector<Finding> findings_of_a_swallowed_request(Referee::Excuses excuses) {
  const auto strategy = sched::plain_order();
  sched::FiberEnvironment environment(*strategy, 1);
  Fabric fabric(environment, profile_named("strict"), {});
  MemoryJournal journal;
  Recorder recorder(environment, journal, false);
  interpose::Pipeline pipeline(environment, recorder, Fabric::provider());
  run::HeapWatch heap(false, false);
  Stage stage{environment, recorder, pipeline, fabric.network(), "sim"};
  const run::FiberRuntime runtime(environment, stage, heap, 1);
  const auto task = [&] { wait_for_a_swallowed_request(stage, excuses); };
  EXPECT_EQ(environment.scheduler().run("scenario", task, 1h), sched::Ending::finished);
  return journal.result.findings;
}

TEST(StuckRequest, IsAFindingOnceEveryPathHasHadTimeToFail) {
  const std::vector<Finding> findings = findings_of_a_swallowed_request({});
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].kind, "stuck-request");
}

TEST(StuckRequest, IsOnlyShakenOffIfAFaultMayHaveSwallowedIt) {
  EXPECT_TRUE(findings_of_a_swallowed_request({.lost_requests = true}).empty());
}

}  // namespace
}  // namespace verbstorm::scenario
