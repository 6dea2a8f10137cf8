// What only the real libraries do, played to the checker by hand: nested calls, reused addresses, the
// extended API, multicast and fork.

#include "sim/checks/checker.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include "sim/core/flat_map.hpp"
#include "sim/core/thread_environment.hpp"

namespace verbstorm::checks {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A call that has begun. It ends when it is told its result.
template <Op op>
struct Begun {
  template <typename... Arguments>
  Begun(Checker& to, bool nested, Arguments... given) : checker(to), arguments(given...) {
    static std::array<char, 1000> sites;
    static std::size_t next_site = 0;
    call = {.op = op, .arguments = &arguments, .site = &sites.at(next_site++), .nested = nested};
    allowed = checker.before(call);
  }
  template <typename Result>
  void returns(Result result, int error = 0) {
    call.returned = &result;
    call.error = error;
    if (allowed) checker.after(call);
    call.returned = nullptr;
  }

  Checker& checker;
  typename Signature<op>::Arguments arguments;
  Call call;
  bool allowed = false;
};

class ByHand : public testing::Test {
 protected:
  ByHand() { program<Op::ibv_open_device>(nullptr).returns(&context); }

  template <Op op, typename... Arguments>
  Begun<op> program(Arguments... arguments) {
    return {checker, false, arguments...};
  }
  template <Op op, typename... Arguments>
  Begun<op> library(Arguments... arguments) {
    return {checker, true, arguments...};
  }
  std::vector<std::string> kinds() {
    std::vector<std::string> all;
    for (const Finding& finding : journal.result.findings) all.push_back(finding.kind);
    return all;
  }

  ThreadEnvironment environment;
  MemoryJournal journal;
  Recorder recorder{environment, journal, true};
  Checker checker{environment, recorder, {}};
  ibv_context context{};
  ibv_pd pd{.context = &context};
  rdma_event_channel channel{};
  rdma_cm_id id{.channel = &channel};
  rdma_cm_id* made = &id;
};

TEST_F(ByHand, AnAddressThatComesBackIsANewObject) {
  program<Op::ibv_alloc_pd>(&context).returns(&pd);
  auto slow_destroy = program<Op::ibv_dealloc_pd>(&pd);
  std::thread([&] { program<Op::ibv_alloc_pd>(&context).returns(&pd); }).join();
  slow_destroy.returns(0);
  EXPECT_EQ(to_string(checker.subject(&pd).object), "pd#2");
  program<Op::ibv_dealloc_pd>(&pd).returns(0);
  EXPECT_THAT(kinds(), ElementsAre());
}

TEST_F(ByHand, WhatTheKernelWillNotDestroyStaysUsable) {
  ibv_mw window{.context = &context, .pd = &pd};
  program<Op::ibv_alloc_pd>(&context).returns(&pd);
  program<Op::ibv_alloc_mw>(&pd, IBV_MW_TYPE_2).returns(&window);
  auto in_vain = program<Op::ibv_dealloc_pd>(&pd);
  std::thread([&] { EXPECT_TRUE(program<Op::ibv_alloc_mw>(&pd, IBV_MW_TYPE_2).allowed); }).join();
  in_vain.returns(EBUSY, EBUSY);
  EXPECT_THAT(kinds(), ElementsAre("destroy-order"));
}

TEST_F(ByHand, AFindingHasTheStacksOfTheUseTheDestroyAndTheMaking) {
  program<Op::ibv_alloc_pd>(&context).returns(&pd);
  program<Op::ibv_dealloc_pd>(&pd).returns(0);
  EXPECT_FALSE(program<Op::ibv_alloc_mw>(&pd, IBV_MW_TYPE_2).allowed);
  std::vector<std::string> titles;
  for (const TitledStack& stack : journal.result.findings.at(0).stacks) {
    titles.push_back(stack.title);
    EXPECT_THAT(location(*culprit(stack.frames)), HasSubstr("checker_test.cpp:"));
  }
  EXPECT_THAT(titles, ElementsAre("called at", "pd#1 was destroyed at", "pd#1 was made at"));
}

TEST_F(ByHand, TheLibraryMayReuseADeadIdsAddressUnseen) {
  program<Op::rdma_create_id>(nullptr, &made, nullptr, RDMA_PS_TCP).returns(0);
  program<Op::rdma_destroy_id>(&id).returns(0);
  auto endpoint = program<Op::rdma_create_ep>(&made, nullptr, nullptr, nullptr);
  library<Op::rdma_resolve_route>(&id, 1).returns(0);
  endpoint.returns(0);
  program<Op::rdma_destroy_ep>(&id).returns(0);
  EXPECT_THAT(kinds(), ElementsAre());
}

TEST_F(ByHand, AContextThatTheLibraryClosedIsDead) {
  ibv_context cached{};
  library<Op::ibv_open_device>(nullptr).returns(&cached);
  library<Op::ibv_close_device>(&cached).returns(0);
  program<Op::ibv_alloc_pd>(&cached);
  EXPECT_THAT(kinds(), ElementsAre("use-after-destroy"));
}

TEST_F(ByHand, AnObjectMadeUnseenIsTrusted) {
  ibv_cq imported{};
  program<Op::ibv_ack_cq_events>(&imported, 3U).returns(0);
  program<Op::ibv_close_device>(&context).returns(0);
  checker.finish();
  EXPECT_THAT(kinds(), ElementsAre());
}

TEST_F(ByHand, AChannelsReaderStopsFirst) {
  rdma_cm_event* event = nullptr;
  for (const bool cancelled : {true, false}) {
    EXPECT_THAT(kinds(), ElementsAre());
    program<Op::rdma_create_event_channel>().returns(&channel);
    const auto reader = program<Op::rdma_get_cm_event>(&channel, &event);
    if (cancelled) checker.abandon(reader.call);
    program<Op::rdma_destroy_event_channel>(&channel).returns(0);
  }
  EXPECT_THAT(kinds(), ElementsAre("channel-has-reader"));
}

TEST_F(ByHand, AQpLeavesItsMulticastGroupsFirst) {
  ibv_qp qp{};
  program<Op::ibv_attach_mcast>(&qp, nullptr, std::uint16_t{0}).returns(0);
  program<Op::ibv_destroy_qp>(&qp).returns(EBUSY, EBUSY);
  ASSERT_THAT(kinds(), ElementsAre("destroy-order"));
  EXPECT_THAT(journal.result.findings[0].message, HasSubstr("multicast"));
}

TEST_F(ByHand, ExtendedBatchesAreBalanced) {
  ibv_cq_ex cq{};
  ibv_qp_ex qp{};
  program<Op::ibv_start_poll>(&cq, nullptr).returns(0);
  program<Op::ibv_next_poll>(&cq).returns(ENOENT, ENOENT);
  program<Op::ibv_end_poll>(&cq).returns(0);
  program<Op::ibv_wr_start>(&qp).returns(0);
  program<Op::ibv_wr_abort>(&qp).returns(0);
  program<Op::ibv_wr_start>(&qp).returns(0);
  program<Op::ibv_start_poll>(&cq, nullptr).returns(ENOENT, ENOENT);
  EXPECT_THAT(kinds(), ElementsAre());
  EXPECT_TRUE(program<Op::ibv_end_poll>(&cq).allowed) << "neither would crash";
  EXPECT_TRUE(program<Op::ibv_wr_start>(&qp).allowed);
  EXPECT_THAT(kinds(), ElementsAre("unbalanced-batch", "unbalanced-batch"));
}

TEST_F(ByHand, AForkedChildNeitherOwnsNorMayUseItsParentsIds) {
  program<Op::rdma_create_id>(nullptr, &made, nullptr, RDMA_PS_TCP).returns(0);
  program<Op::rdma_listen>(&id, 1).returns(-1, EACCES);
  const auto in_child = [&] {
    program<Op::rdma_listen>(&id, 1).returns(-1, EACCES);
    checker.finish();
    ::_exit(kinds() == std::vector<std::string>{"used-after-fork"} ? 0 : 1);
  };
  EXPECT_EXIT(in_child(), testing::ExitedWithCode(0), "");
}

TEST(FlatMap, AgreesWithAStandardMap) {
  FlatMap<const int*> flat;
  std::map<std::uint64_t, const int*> model;
  const std::array<int, 8> values{};
  Random random(1);
  for (int step = 0; step < 20000; ++step) {
    const std::uint64_t key = mix(random.below(400), 0);
    ASSERT_EQ(flat.find(key), model[key]);
    model[key] = random.one_in(2) ? nullptr : &values.at(random.below(8));
    model[key] != nullptr ? flat.set(key, model[key]) : flat.erase(key);
  }
}

}  // namespace
}  // namespace verbstorm::checks
