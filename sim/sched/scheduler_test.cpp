#include <gmock/gmock.h>
#include <sanitizer/lsan_interface.h>

#include <set>

#include "sim/core/failure.hpp"
#include "sim/sched/choices.hpp"
#include "sim/sched/fiber_environment.hpp"

namespace verbstorm::sched {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr ObjectRef shared{ObjectKind::atomic, 1};

// Runs `body` as the first task. These tests share plain variables between tasks, as the bench does.
class World {
 public:
  explicit World(std::unique_ptr<Strategy> strategy = plain_order())
      : strategy_(std::move(strategy)), environment(*strategy_, 1), scheduler(environment.scheduler()) {}

  StopReason run(const std::function<void()>& body, Time deadline = 1h) {
#ifdef __SANITIZE_ADDRESS__
    const __lsan::ScopedDisabler stuck_fibers_keep_what_they_hold;
#endif
    const tsan::Unobserved unobserved;
    return scheduler.run("main", unwatched(body), deadline);
  }
  TaskId spawn(const char* name, const std::function<void()>& body) {
    return scheduler.spawn(name, unwatched(body));
  }
  void sleep(Duration length) { scheduler.wait(nullptr, scheduler.now() + length, {"time", {}}); }

 private:
  static std::function<void()> unwatched(const std::function<void()>& body) {
    return [body] {
      const tsan::Unobserved unobserved;
      body();
    };
  }
  std::unique_ptr<Strategy> strategy_;

 public:
  FiberEnvironment environment;
  Scheduler& scheduler;
};

// Three tasks that write their letter at each of `turns` points, with a timer in their midst.
std::string interleave(std::unique_ptr<Strategy> strategy, int turns = 30) {
  World world(std::move(strategy));
  std::string order;
  world.run([&] {
    std::vector<TaskId> tasks;
    world.environment.call_at(5us, [&] { order += 'T'; });
    for (const char letter : {'a', 'b', 'c'}) {
      tasks.push_back(world.spawn("writer", [&, letter] {
        for (int i = 0; i < turns; ++i) {
          world.scheduler.point(shared);
          order += letter;
        }
      }));
    }
    for (const TaskId task : tasks) world.scheduler.join(task);
    world.sleep(1ms);
  });
  return order;
}

TEST(Scheduler, PlainOrderRunsEachTaskToItsEnd) {
  EXPECT_EQ(interleave(plain_order(), 2), "aabbccT");
}

TEST(Scheduler, ASeedDecidesTheOrderAndSeedsDiffer) {
  for (const std::string_view name : {"random", "pct", "pos", "portfolio"}) {
    std::set<std::string> orders;
    bool timer_came_early = false;
    for (std::uint64_t seed = 0; seed < 40; ++seed) {
      const std::string order = interleave(make_strategy(name, seed));
      EXPECT_EQ(order, interleave(make_strategy(name, seed)));
      timer_came_early |= order.back() != 'T';
      orders.insert(order);
    }
    EXPECT_GE(orders.size(), 15U) << name;
    EXPECT_TRUE(timer_came_early) << name;
  }
}

TEST(Scheduler, RecordedChoicesReplayThroughTheirText) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    std::vector<Choice> choices;
    const std::string order = interleave(recording(with_pauses(make_strategy("portfolio", seed), seed),
                                                   [&](const Choice& choice) { choices.push_back(choice); }));
    const auto diverged = [](const std::string& why) { ADD_FAILURE() << why; };
    EXPECT_EQ(interleave(replaying(parse_choices(to_string(choices)), diverged)), order);
  }
}

TEST(Scheduler, AReplayOfAnotherProgramSaysWhereItDiverged) {
  std::vector<Choice> choices;
  interleave(recording(plain_order(), [&](const Choice& choice) { choices.push_back(choice); }));
  std::vector<std::string> reasons;
  interleave(replaying(choices, [&](const std::string& why) { reasons.push_back(why); }), 29);
  ASSERT_FALSE(reasons.empty());
  EXPECT_THAT(reasons.front(), HasSubstr("another course after scheduling point 16"));
}

TEST(Scheduler, MalformedChoicesAreRefused) {
  for (const char* text : {"3", "3.1", "3.1>", "3.1?4", "a.1>2", "3.1>2x", "1.1+99999999999999999"}) {
    EXPECT_THROW(parse_choices(text), BadInput) << text;
  }
}

TEST(Scheduler, TimersFireInOrderUnlessCancelled) {
  Timers timers;
  Random random(3);
  std::multimap<Time, int> expected;
  std::vector<int> fired;
  for (int i = 0; i < 500; ++i) {
    const Time time(random.below(50));
    const TimerId timer = timers.add(time, [&fired, i] { fired.push_back(i); });
    if (random.one_in(3)) {
      timers.cancel(timer);
      timers.cancel(timer);
    } else {
      expected.emplace(time, i);
    }
  }
  while (timers.next() != never) timers.pop()();
  ASSERT_EQ(fired.size(), expected.size());
  std::size_t index = 0;
  for (const auto& [time, number] : expected) EXPECT_EQ(fired[index++], number);
}

TEST(Scheduler, APauseCountsAsInjectedDelay) {
  World world(replaying(parse_choices("1.1+7000"), nullptr));
  world.run([&] {
    world.scheduler.point(shared);
    world.sleep(1s);
  });
  EXPECT_EQ(world.scheduler.now(), 1s + 7us);
  EXPECT_EQ(world.environment.injected_delay(), 7us);
}

TEST(Scheduler, ADeadlockNamesWhoWaitsForWhat) {
  World world;
  WaitQueue queue;
  const std::function<void()> stuck = [&] { world.scheduler.wait(&queue, never, {"an ack of", shared}); };
  EXPECT_EQ(world.run([&] { world.scheduler.join(world.spawn("stuck", stuck)); }), StopReason::deadlock);
  EXPECT_THAT(world.environment.describe_waits(), ElementsAre("\"main\" waits for the end of \"stuck\"",
                                                              "\"stuck\" waits for an ack of atomic#1"));
  EXPECT_GT(world.scheduler.sleepers().back().stack.depth, 2);
}

TEST(Scheduler, EndlessSleepersAndSpinnersAreStopped) {
  World sleeper;
  EXPECT_EQ(sleeper.run(
                [&] {
                  for (;;) sleeper.sleep(1s);
                },
                10s),
            StopReason::overdue);
  EXPECT_EQ(sleeper.scheduler.now(), 10s);
  World spinner;
  EXPECT_EQ(spinner.run([&] {
    for (;;) spinner.scheduler.point(shared);
  }),
            StopReason::spinning);
}

TEST(Scheduler, EachTaskKeepsItsOwnExceptionAndErrno) {
  World world(random_walk(4));
  const auto thrower = [&](int number) {
    try {
      try {
        throw std::runtime_error(std::to_string(number));
      } catch (...) {
        errno = number;
        world.sleep(1ms * number);
        EXPECT_EQ(errno, number);
        throw;
      }
    } catch (const std::runtime_error& error) {
      EXPECT_EQ(error.what(), std::to_string(number));
    }
  };
  world.run([&] {
    const TaskId first = world.spawn("first", [&] { thrower(1); });
    const TaskId second = world.spawn("second", [&] { thrower(2); });
    world.scheduler.join(first);
    world.scheduler.join(second);
  });
}

TEST(Scheduler, AFailureInATaskEndsTheRun) {
  World world;
  EXPECT_THROW(world.run([] { throw CannotRun("no such device"); }), CannotRun);
}

TEST(Descriptors, PollWakesOnReadinessOrTimesOut) {
  World world;
  world.run([&] {
    Descriptors& descriptors = world.environment.descriptors();
    std::array<pollfd, 2> set{{{descriptors.open(), POLLIN, 0}, {descriptors.open(), POLLIN, 0}}};
    EXPECT_EQ(descriptors.poll(set, 1s), 0);
    world.environment.call_at(2s, [&] { descriptors.set_ready(set[1].fd, 3, true); });
    EXPECT_EQ(descriptors.poll(set, never), 1);
    EXPECT_EQ(world.scheduler.now(), 2s);
    descriptors.set_ready(set[1].fd, 1, false);
    descriptors.close(set[0].fd);
    EXPECT_EQ(descriptors.poll(set, never), 2);
    EXPECT_EQ(set[0].revents, POLLNVAL);
    EXPECT_EQ(set[1].revents, POLLIN);
  });
}

}  // namespace
}  // namespace verbstorm::sched
