#include "sim/targets/rtrs/run/thread_runtime.hpp"

#include <gtest/gtest.h>

#include "rtrs/runtime/sync.hpp"
#include "sim/fabric/fabric.hpp"
#include "sim/interpose/pipeline.hpp"

namespace verbstorm::scenario {
namespace {

namespace rt = rtrs::rt;
using namespace std::chrono_literals;

class OnThreads : public testing::Test {
 protected:
  ThreadEnvironment environment;
  Fabric fabric{environment, profile_named("strict"), {}};
  MemoryJournal journal;
  Recorder recorder{environment, journal, false};
  interpose::Pipeline pipeline{environment, recorder, Fabric::provider()};
  HeapWatch heap{true, false};
  Stage stage{environment, recorder, pipeline, fabric.network()};
  ThreadRuntime runtime{environment, stage, heap, 1, false};
};

TEST_F(OnThreads, TheStackAndTheChecksReadOneClock) {
  const Time before = environment.now();
  const Time seen = rt::now();
  EXPECT_GE(seen, before);
  EXPECT_LE(seen, environment.now());
}

TEST_F(OnThreads, EachWaitLastsUntilItsDeadlineOnThatClock) {
  rt::Mutex mutex;
  rt::Condition condition;
  rt::Lock lock(mutex);
  const std::function<void(Time)> waits[] = {
      [&](Time deadline) { runtime.sleep_until(deadline); },
      [&](Time deadline) { runtime.poll({}, deadline); },
      [&](Time deadline) { condition.wait_until(lock, deadline, [] { return false; }); }};
  for (const auto& wait : waits) {
    const Time deadline = environment.now() + 20ms;
    wait(deadline);
    EXPECT_GE(environment.now(), deadline);
  }
}

TEST_F(OnThreads, AFarDeadlineDoesNotWrapIntoThePast) {
  for (const Time deadline : {never, never - 1ns}) {
    const int wakeup = runtime.open_wakeup();
    ASSERT_GE(wakeup, 0);
    rt::Thread waker("waker", [&] {
      runtime.sleep_until(rt::deadline_after(20ms));
      runtime.raise_wakeup(wakeup);
    });
    pollfd awaited{wakeup, POLLIN, 0};
    EXPECT_EQ(runtime.poll({&awaited, 1}, deadline), 1);
    waker.join();
    runtime.close_wakeup(wakeup);
  }
}

}  // namespace
}  // namespace verbstorm::scenario
