#include "rtrs/server/fence.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>

namespace rtrs::server {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// A path as the fence sees it. Without an epoch, its client is the kernel's.
class FencedPath {
 public:
  FencedPath(Fence& fence, Fence::Group& session, std::optional<std::uint16_t> epoch = std::nullopt)
      : fence_(fence), epoch_(epoch), gate(session, sent_, [this] { woken_ = true; }) {
    fence.join(gate);
  }

  // Whether it starts at once.
  bool request(wire::MessageType type = wire::MessageType::write) {
    Operation& operation = operations.emplace_back();
    operation.header.type = type;
    operation.epoch = epoch_;
    return fence_.pass(gate, operation);
  }
  void finish() { fence_.finish(gate, Direction::write); }
  void beat() { sent_.fetch_add(1); }
  void answer() { fence_.answered(gate); }
  // What its thread would do now.
  Fence::Work work() {
    Fence::Work work = std::exchange(woken_, false) ? fence_.attend(gate) : Fence::Work{};
    if (work.send_heartbeat) beat();
    return work;
  }

 private:
  Fence& fence_;
  std::optional<std::uint16_t> epoch_;
  rt::Atomic<std::uint64_t> sent_;
  bool woken_ = false;

 public:
  Fence::Gate gate;
  std::deque<Operation> operations;
};

class Fencing : public testing::Test {
 protected:
  Fence fence;
  Fence::Group session;
  Fence::Group other_session;
};

TEST_F(Fencing, ALaterEpochWaitsForTheEarlierOnesRequestsAndEndsItsPaths) {
  FencedPath old(fence, session, 65535);
  FencedPath unused(fence, session, 65535);
  FencedPath young(fence, session, 0);
  EXPECT_TRUE(old.request());
  EXPECT_FALSE(young.request());
  EXPECT_TRUE(old.work().given_up);
  EXPECT_FALSE(old.request());
  EXPECT_THAT(young.work().start, IsEmpty());
  old.finish();
  EXPECT_THAT(young.work().start, ElementsAre(&young.operations[0]));
  EXPECT_THAT(old.work().start, IsEmpty());
  EXPECT_TRUE(young.request());
  EXPECT_FALSE(unused.request());
  EXPECT_TRUE(unused.work().given_up);
}

TEST_F(Fencing, PathsOfOneEpochNeverWaitForEachOther) {
  FencedPath first(fence, session, 3);
  FencedPath second(fence, session, 3);
  EXPECT_TRUE(first.request());
  EXPECT_TRUE(second.request());
  EXPECT_TRUE(first.request());
  EXPECT_FALSE(first.work().send_heartbeat);
}

TEST_F(Fencing, WithoutEpochsANewPathWaitsForASilentOnesRequests) {
  FencedPath old(fence, session);
  EXPECT_TRUE(old.request());
  FencedPath young(fence, session);
  EXPECT_FALSE(young.request());
  EXPECT_TRUE(old.work().send_heartbeat);
  EXPECT_THAT(young.work().start, IsEmpty());
  old.finish();
  EXPECT_EQ(young.work().start.size(), 1U);
  // It was on its way all along.
  EXPECT_FALSE(old.request());
  EXPECT_THAT(old.work().start, IsEmpty());
}

TEST_F(Fencing, OnlyAHeartbeatSentAfterTheDoubtClearsAPath) {
  FencedPath old(fence, session);
  old.answer();  // To nothing.
  EXPECT_TRUE(old.request());
  old.beat();
  FencedPath young(fence, session);
  EXPECT_FALSE(young.request());
  EXPECT_FALSE(old.request());
  EXPECT_FALSE(old.work().send_heartbeat) << "two were out at once";
  old.answer();
  EXPECT_THAT(young.work().start, IsEmpty());
  EXPECT_TRUE(old.work().send_heartbeat);
  old.answer();
  EXPECT_EQ(young.work().start.size(), 1U);
  EXPECT_EQ(old.work().start.size(), 1U);
}

TEST_F(Fencing, FailoverToAPathThatHasSentAHeartbeatIsPrompt) {
  FencedPath first(fence, session);
  FencedPath second(fence, session);
  fence.begin_path(second.gate);
  EXPECT_FALSE(first.request());
  EXPECT_TRUE(first.work().send_heartbeat);
  first.answer();
  EXPECT_EQ(first.work().start.size(), 1U);
  // The first path dies with that request running.
  EXPECT_FALSE(second.request());
  EXPECT_TRUE(second.work().send_heartbeat);
  second.answer();
  EXPECT_EQ(second.work().start.size(), 1U);
}

TEST_F(Fencing, OfTwoCopiesInAChunkOnlyOneOnALivePathGoesOn) {
  FencedPath dead(fence, session);
  FencedPath alive(fence, session);
  fence.begin_path(dead.gate);
  fence.begin_path(alive.gate);
  for (FencedPath* path : {&dead, &alive}) {
    path->beat();
    path->answer();
    EXPECT_TRUE(path->request());
  }
  fence.dispute(dead.gate, dead.operations[0]);
  EXPECT_TRUE(dead.work().send_heartbeat);
  EXPECT_TRUE(alive.work().send_heartbeat);
  alive.answer();
  alive.finish();
  EXPECT_TRUE(alive.request());
  EXPECT_THAT(dead.work().start, IsEmpty());
}

TEST_F(Fencing, ANewSessionWaitsForOthersWritesButNotTheirReads) {
  FencedPath old(fence, session, 0);
  EXPECT_TRUE(old.request(wire::MessageType::read));
  EXPECT_TRUE(old.request());
  FencedPath young(fence, other_session, 0);
  fence.begin_session(other_session, true);
  EXPECT_FALSE(young.request());
  old.finish();
  EXPECT_EQ(young.work().start.size(), 1U);
  EXPECT_FALSE(old.request());
}

TEST_F(Fencing, AnApplicationThatKeepsOrderItselfIsStillSparedLateRequests) {
  FencedPath old(fence, session, 0);
  EXPECT_TRUE(old.request());
  FencedPath young(fence, other_session, 0);
  fence.begin_session(other_session, false);
  EXPECT_TRUE(young.request());
  EXPECT_FALSE(old.request());
}

}  // namespace
}  // namespace rtrs::server
