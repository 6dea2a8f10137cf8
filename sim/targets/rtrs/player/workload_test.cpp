// A correct stack never sits on a request, so these tests bring a session that does.
#include "sim/targets/rtrs/player/workload.hpp"

#include <gmock/gmock.h>

#include "sim/fabric/fabric.hpp"
#include "sim/targets/rtrs/run/fiber_runtime.hpp"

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
  std::vector<PathView> paths() override {
    return {{.number = 0, .connected = true, .inflight = swallowed_.size()}};
  }
  std::unique_ptr<Channel> channel(const Io& /*io*/, std::span<std::byte> /*memory*/) override {
    return std::make_unique<SwallowingChannel>(swallowed_);
  }

 private:
  Completions swallowed_;
};

class SwallowingDriver final : public Driver {
 public:
  explicit SwallowingDriver(Referee& referee) : referee_(referee) {}
  tl::expected<std::shared_ptr<ClientDriver>, int> open(const Open& /*open*/) override {
    referee_.observe({rtrs::rt::Note::What::state, "CONNECTING", "CONNECTED"}, {Side::client, 0});
    return std::make_shared<SwallowingSession>();
  }
  tl::expected<std::shared_ptr<ServerDriver>, int> start_server(int /*server*/,
                                                                const ServerSettings& /*settings*/) override {
    return tl::unexpected(EOPNOTSUPP);
  }

 private:
  Referee& referee_;
};

// Three paths, of which the first and the last share their devices.
std::string kinds_found(const std::function<void(const Scenario&, Stage&)>& play) {
  const Scenario scenario{.client = {.paths = 3, .devices = 2, .reconnect_delay = 1s}};
  const auto strategy = sched::plain_order();
  sched::FiberEnvironment environment(*strategy, 1);
  Fabric fabric(environment, profile_named("strict"), {});
  MemoryJournal journal;
  Recorder recorder(environment, journal, false);
  interpose::Pipeline pipeline(environment, recorder, Fabric::provider());
  HeapWatch heap(false, false);
  Stage stage{environment, recorder, pipeline, fabric.network()};
  const FiberRuntime runtime(environment, stage, heap, 1);
  const auto task = [&] {
    Referee referee(scenario, stage);
    play(scenario, stage);
  };
  EXPECT_EQ(environment.scheduler().run("scenario", task, 1h), sched::StopReason::finished);
  std::string kinds;
  for (const Finding& finding : journal.result.findings) kinds += finding.kind;
  return kinds;
}

void raise_on(Referee& referee, const std::string& event, int path) {
  const std::lock_guard guard(referee);
  interpose::Watcher& watcher = referee;
  watcher.fired(faults::parse_fault("at=ibv_post_send,raise=" + event), {Side::client, path});
}

// Path 0 swallows a request, after an event has been raised.
std::string stuck_after(const std::string& event, int path) {
  return kinds_found([&](const Scenario& scenario, Stage& stage) {
    Referee& referee = *stage.referee;
    SwallowingDriver driver(referee);
    Endpoints endpoints(scenario, stage, driver);
    Workload workload(scenario, referee, endpoints);
    ASSERT_EQ(endpoints.sessions.open({.paths = 1}), 0);
    if (!event.empty()) raise_on(referee, event, path);
    EXPECT_EQ(workload.run({}).first_error, ECONNABORTED);
    EXPECT_GE(referee.now().real, referee.bounds().request);
  });
}

// Path 0 goes down, after an event has been raised during its life or an earlier one.
std::string down_after(const std::string& event, int path, bool in_an_earlier_life = false) {
  return kinds_found([&](const Scenario& /*scenario*/, Stage& stage) {
    Referee& referee = *stage.referee;
    const auto change = [&](const char* from, const char* to) {
      rtrs::rt::runtime().sleep_until(rtrs::rt::now() + 1s);
      referee.observe({rtrs::rt::Note::What::state, from, to}, {Side::client, 0});
    };
    if (in_an_earlier_life) raise_on(referee, event, path);
    change("RECONNECTING", "CONNECTING");
    change("CONNECTING", "CONNECTED");
    if (!in_an_earlier_life) raise_on(referee, event, path);
    change("CONNECTED", "RECONNECTING");
  });
}

TEST(StuckRequest, IsAFindingOnceEveryPathHasHadTimeToFail) {
  EXPECT_EQ(stuck_after("", 0), "stuck-request");
}

TEST(LostWakeup, IsAFindingThoughATimeoutWouldHideIt) {
  const auto found_if = [](bool notifies) {
    return kinds_found([=](const Scenario& /*scenario*/, Stage& /*stage*/) {
      namespace rt = rtrs::rt;
      rt::Mutex mutex;
      rt::Condition changed;
      bool ready = false;
      const rt::Thread waiter("waiter", [&] {
        rt::Lock lock(mutex);
        changed.wait_until(lock, 2s, [&] { return ready; });
      });
      rt::runtime().sleep_until(1s);
      const rt::Lock lock(mutex);
      ready = true;
      if (notifies) changed.notify_all();
    });
  };
  EXPECT_EQ(found_if(true), "");
  EXPECT_EQ(found_if(false), "lost-wakeup");
}

TEST(Excuses, AnEventThatHarmsNothingExcusesNothing) {
  for (const char* event : {"COMM_EST", "PORT_ACTIVE", "PORT_ERR", "GID_CHANGE", "SQ_DRAINED"}) {
    EXPECT_EQ(stuck_after(event, 0), "stuck-request") << event;
    EXPECT_EQ(down_after(event, 0), "needless-disconnect") << event;
  }
}

TEST(Excuses, ABrokenQpExcusesOnlyItsOwnPath) {
  for (const char* event : {"QP_ERROR", "QP_FATAL", "QP_ACCESS_ERR", "CQ_ERR"}) {
    EXPECT_EQ(stuck_after(event, 0) + down_after(event, 0), "") << event;
    EXPECT_EQ(stuck_after(event, 2), "stuck-request") << event;
    EXPECT_EQ(down_after(event, 2), "needless-disconnect") << event;
    EXPECT_EQ(down_after(event, 0, true), "needless-disconnect") << event;
  }
}

TEST(Excuses, ALostDeviceExcusesOnlyThePathsOnIt) {
  for (const char* event : {"DEVICE_FATAL", "DEVICE_REMOVAL"}) {
    EXPECT_EQ(stuck_after(event, 2) + down_after(event, 2), "") << event;
    EXPECT_EQ(stuck_after(event, 1), "stuck-request") << event;
    EXPECT_EQ(down_after(event, 1), "needless-disconnect") << event;
  }
}

}  // namespace
}  // namespace verbstorm::scenario
