// The isolation under test is the real one. What it runs is not RTRS but a few lines that go wrong on
// purpose: this program brings its own play(), so the linker leaves out the engine's.

#include "sim/targets/rtrs/run/run.hpp"

#include <gmock/gmock.h>

#include <cassert>
#include <csignal>
#include <set>

#include "rtrs/runtime/sync.hpp"
#include "sim/core/failure.hpp"
#include "sim/core/invariant.hpp"
#include "sim/sched/sanitizers.hpp"
#include "sim/targets/rtrs/play.hpp"

namespace verbstorm::scenario {
namespace {
std::function<void()> program;
}  // namespace

void play(const Scenario& /*scenario*/, Stage& /*stage*/) {
  program();
}
bool runs_out(Stage& /*stage*/, RunOut::Resource /*resource*/, bool /*vital*/) {
  return false;
}

void observe(Stage& /*stage*/, const rtrs::rt::Note& /*note*/, Label /*label*/) {}
Duration duration_bound(const Scenario& /*scenario*/) {
  return 1min;
}

namespace {

namespace rt = rtrs::rt;
using namespace std::chrono_literals;
using testing::Contains;
using testing::HasSubstr;

RunResult result_of(std::function<void()> body, const Options& options = {}) {
  program = std::move(body);
  return run_isolated({}, options).result;
}

Finding failure_of(std::function<void()> body) {
  const RunResult result = result_of([&] {
    rt::note(rt::Note::What::failover);
    body();
  });
  EXPECT_EQ(result.verdict, Verdict::fail);
  EXPECT_EQ(result.trace.at(0).text, "failover");
  return result.findings.at(0);
}

void doze(Duration length) {
  rt::runtime().sleep_until(rt::deadline_after(length));
}

TEST(Isolation, ACleanRunPassesAndNamesItsDevice) {
  const RunResult result = result_of([] { rt::Thread("helper", [] { doze(1s); }); }, {.profile = "siw"});
  EXPECT_EQ(result.verdict, Verdict::pass);
  EXPECT_EQ(result.device, "sim-siw");
}

TEST(Isolation, ABadPointerIsACrashWithItsStack) {
  const Finding finding = failure_of([] { *reinterpret_cast<volatile int*>(std::uintptr_t{16}) = 1; });
  EXPECT_EQ(finding.kind, "crash");
  EXPECT_THAT(finding.message, HasSubstr("null pointer"));
  EXPECT_THAT(finding.stacks.at(0).frames, Contains(testing::Field(&Frame::file, HasSubstr("run_test.cpp"))));
}

std::size_t recurse(std::size_t depth) {
  volatile char room[512] = {};
  return depth == SIZE_MAX ? 0 : recurse(depth + 1) + static_cast<std::size_t>(room[0]);
}

TEST(Isolation, AnOverflowedStackIsACrash) {
  EXPECT_EQ(failure_of([] { recurse(0); }).kind, "crash");
}

TEST(Isolation, AnAssertionOrAnEscapedExceptionIsACrashWithItsText) {
  EXPECT_THAT(failure_of([] { assert(program == nullptr && "two and two"); }).details,
              Contains(HasSubstr("two and two")));
  EXPECT_THAT(failure_of([] { throw std::logic_error("nobody catches this"); }).details,
              Contains(HasSubstr("nobody catches this")));
}

TEST(Isolation, ASilentDeathIsACrash) {
  EXPECT_THAT(failure_of([] { ::raise(SIGKILL); }).message, HasSubstr("SIGKILL"));
  EXPECT_THAT(failure_of([] { ::_exit(0); }).message, HasSubstr("exited with status 0"));
}

TEST(Isolation, ACycleOfLocksIsADeadlockEvenWhileAHeartbeatTicks) {
  const Finding finding = failure_of([] {
    rt::Mutex first;
    rt::Mutex second;
    const auto take = [](rt::Mutex& one, rt::Mutex& other) {
      const rt::Lock outer(one);
      doze(1ms);
      const rt::Lock inner(other);
    };
    const rt::Thread heartbeat("heartbeat", [] {
      for (;;) doze(1s);
    });
    const rt::Thread rival("rival", [&] { take(second, first); });
    take(first, second);
  });
  EXPECT_EQ(finding.kind, "deadlock");
  EXPECT_THAT(finding.message, testing::MatchesRegex("\"rival\" waits for mutex#., held by \"scenario\""));
}

TEST(Isolation, ARunThatNeverEndsIsAHang) {
  EXPECT_EQ(failure_of([] {
              for (;;) doze(1s);
            }).kind,
            "hang");
}

TEST(Isolation, AThreadOrABlockLeftBehindIsALeak) {
  EXPECT_EQ(failure_of([] { rt::runtime().spawn("stray", [] { doze(1h); }); }).kind, "thread-leak");
  const Finding leak = failure_of([] {
    std::vector<void*> blocks(2000);
    for (void*& block : blocks) block = rt::runtime().allocate(48, 8);
    for (std::size_t i = 1; i < blocks.size(); ++i) rt::runtime().release(blocks[i]);
  });
  EXPECT_EQ(leak.kind, "heap-leak");
  EXPECT_THAT(leak.message, HasSubstr("48 bytes, in 1 of"));
  EXPECT_FALSE(leak.stacks.at(0).frames.empty());
}

TEST(Isolation, AFailureOfTheRigIsNoFinding) {
  EXPECT_EQ(result_of([] { throw CannotRun("no such device"); }).verdict, Verdict::skip);
  const RunResult broken = result_of([] { throw RigBroke("the link would not come up"); });
  EXPECT_EQ(broken.verdict, Verdict::error);
  EXPECT_EQ(broken.reason, "the link would not come up");
}

TEST(Isolation, ABrokenInvariantIsNoFinding) {
  const RunResult result = result_of([] { invariant(false, "pigs fly"); });
  EXPECT_EQ(result.verdict, Verdict::error);
  EXPECT_THAT(result.reason, HasSubstr("pigs fly"));
  EXPECT_TRUE(result.findings.empty());
}

TEST(Isolation, SeedsGiveDifferentInterleavingsOfOneProgram) {
  const auto chatter = [] {
    rt::Mutex mutex;
    const auto talk = [&] {
      for (int turn = 0; turn < 200; ++turn) {
        const rt::Lock lock(mutex);
        rt::note(rt::Note::What::failover);
      }
    };
    const rt::Thread other("other", talk);
    talk();
  };
  std::set<std::uint64_t> hashes;
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    const Options options{.seed = seed, .schedule = {.strategy = "random"}};
    hashes.insert(result_of(chatter, options).trace_hash);
    EXPECT_TRUE(hashes.contains(result_of(chatter, options).trace_hash));
  }
  EXPECT_EQ(hashes.size(), 10U);
}

#ifdef __SANITIZE_ADDRESS__
TEST(Isolation, AUseAfterFreeSaysWhereTheMemoryWasFreed) {
  const Finding finding = failure_of([] {
    auto* block = static_cast<volatile int*>(rt::runtime().allocate(4, 4));
    rt::Thread("freer", [&] { rt::runtime().release(const_cast<int*>(block)); });
    *block = 1;
  });
  EXPECT_EQ(finding.kind, "memory-error");
  EXPECT_EQ(finding.message, "heap-use-after-free: a write of 4 bytes");
  EXPECT_EQ(finding.stacks.at(1).title, "the memory was freed at");
}

TEST(Isolation, AnOverflowOfASignedNumberIsUndefinedBehaviour) {
  volatile int largest = INT32_MAX;
  EXPECT_EQ(failure_of([&] { largest = largest + 1; }).kind, "undefined-behaviour");
}
#endif

TEST(Isolation, PlainMemoryWithoutALockIsARaceUnderThreadSanitizerAlone) {
  const auto count = [](bool locked) {
    rt::Mutex mutex;
    volatile int counter = 0;
    const auto bump = [&] {
      const rt::Lock lock = locked ? rt::Lock(mutex) : rt::Lock();
      counter = counter + 1;
    };
    const rt::Thread other("other", bump);
    bump();
  };
  EXPECT_EQ(result_of([&] { count(true); }).verdict, Verdict::pass);
  const RunResult racy = result_of([&] { count(false); });
  EXPECT_EQ(racy.findings.empty() ? "" : racy.findings[0].kind, sched::tsan::enabled ? "data-race" : "");
}

}  // namespace
}  // namespace verbstorm::scenario
