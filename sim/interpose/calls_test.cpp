#include <dlfcn.h>

#include <thread>

#include "sim/interpose/test_rig.hpp"

namespace verbstorm::interpose {
namespace {

using Calls = Rig;
using testing::ElementsAre;
using testing::Pair;

TEST(Symbols, EveryOneIsExportedByTheProgramItself) {
  Dl_info self{};
  ASSERT_NE(dladdr(reinterpret_cast<void*>(&real_provider), &self), 0);
#define VERBSTORM_EXPECT_OURS(function)                                                           \
  if (Dl_info found{};                                                                            \
      dladdr(dlsym(RTLD_DEFAULT, #function), &found) == 0 || found.dli_fbase != self.dli_fbase) { \
    ADD_FAILURE() << #function " is not intercepted";                                             \
  }
  VERBSTORM_SYMBOLS(VERBSTORM_EXPECT_OURS)
#undef VERBSTORM_EXPECT_OURS
}

TEST(Symbols, WithoutAPipelineTheRealLibrariesAnswer) {
  ibv_device device{.name = "from-the-struct"};
  EXPECT_STREQ(ibv_get_device_name(&device), "from-the-struct");
  EXPECT_EQ(rdma_ack_cm_event(nullptr), -1);
  EXPECT_EQ(errno, EINVAL);
}

TEST_F(Calls, EachFailsInItsOwnConvention) {
  connect();
  for (const char* at : {"ibv_alloc_pd", "ibv_reg_mr", "rdma_disconnect", "ibv_req_notify_cq", "ibv_poll_cq",
                         "ibv_query_gid", "ibv_query_port"}) {
    arm(std::string("fail=EDQUOT,at=") + at);
  }
  ibv_wc completion{};
  ibv_gid gid{};
  ibv_port_attr port{};
  const volatile int access = IBV_ACCESS_LOCAL_WRITE;  // Not a constant, so the header picks another symbol.
  const auto with_errno = [](auto result) { return std::pair(result, std::exchange(errno, 0)); };
  EXPECT_THAT(with_errno(ibv_alloc_pd(client.id->verbs)), Pair(nullptr, EDQUOT));
  EXPECT_THAT(with_errno(ibv_reg_mr(client.pd, &gid, sizeof gid, access)), Pair(nullptr, EDQUOT));
  EXPECT_THAT(with_errno(rdma_disconnect(client.id)), Pair(-1, EDQUOT));
  EXPECT_THAT(with_errno(ibv_query_gid(client.id->verbs, 1, 0, &gid)), Pair(-1, EDQUOT));
  EXPECT_EQ(ibv_req_notify_cq(client.cq, 0), EDQUOT);
  EXPECT_EQ(ibv_query_port(client.id->verbs, 1, &port), EDQUOT);
  EXPECT_LT(ibv_poll_cq(client.cq, 1, &completion), 0);

  EXPECT_EQ(ibv_query_port(client.id->verbs, 1, &port), 0);
  EXPECT_EQ(port.state, IBV_PORT_ACTIVE);
}

TEST_F(Calls, NthCountsMatchesOnTheLabelSinceArming) {
  ASSERT_EQ(pipeline->alloc(), 0);
  arm("at=alloc,side=server,path=1,nth=2..3,fail=ENOMEM");
  std::vector<int> errors;
  for (int round = 0; round < 4; ++round) {
    environment.set_label({Side::server, 0});
    EXPECT_EQ(pipeline->alloc(), 0);
    environment.set_label({Side::server, 1});
    errors.push_back(pipeline->alloc());
  }
  EXPECT_THAT(errors, ElementsAre(0, ENOMEM, ENOMEM, 0));
  EXPECT_EQ(journal.result.faults_fired, 2U);
}

TEST_F(Calls, TheLibrarysCallsToItselfAreNoPoints) {
  arm("at=ibv_create_qp,fail=ENOMEM");
  arm("at=ibv_modify_qp,fail=EINVAL");
  never_fire = 2;
  connect();
}

TEST_F(Calls, AChainFailsPartWay) {
  connect();
  post_receives(server, 101, 4);
  arm("at=ibv_post_send,fail=ENOMEM,posted=2");
  EXPECT_EQ(post_sends(client, "s"), 0U) << "too short to match";
  EXPECT_EQ(post_sends(client, "sss"), 3U);
  EXPECT_EQ(completions(server, 3).size(), 3U);
  EXPECT_THAT(completions(client, 3),
              ElementsAre(Pair(1, IBV_WC_SUCCESS), Pair(1, IBV_WC_SUCCESS), Pair(2, IBV_WC_SUCCESS)));
}

TEST_F(Calls, ADelayIsTracedAndCountsAsInjected) {
  arm("at=rdma_resolve_addr,delay=30ms");
  arm("at=rdma_resolve_addr,delay_after=20ms");
  const std::size_t before = journal.result.trace.size();
  ASSERT_EQ(resolve_address(), 0);
  EXPECT_GE(environment.injected_delay(), 50ms);
  std::vector<std::string> lines;
  for (const TraceLine& line : std::span(journal.result.trace).subspan(before))
    lines.push_back(line.text + "|" + line.remark);
  const std::string call = lines.at(1);
  EXPECT_THAT(call, testing::MatchesRegex("rdma_resolve_addr id#[0-9]+\\|"));
  EXPECT_THAT(lines, ElementsAre(call + "fault: held for 30ms", call, call + "fault: then held for 20ms"));
}

TEST_F(Calls, TheCheckerLooksAfterAHold) {
  resolve();
  ibv_pd* pd = ibv_alloc_pd(client.id->verbs);
  arm("at=ibv_reg_mr,hold=ibv_dealloc_pd,limit=60s");
  std::thread user([&] { EXPECT_EQ(ibv_reg_mr(pd, client.buffer.data(), 64, 0), nullptr); });
  while (pipeline->times_fired() == 0) std::this_thread::yield();
  ibv_dealloc_pd(pd);
  user.join();
  ASSERT_EQ(journal.result.findings.size(), 1U);
  const Finding finding = std::exchange(journal.result.findings, {}).front();
  EXPECT_EQ(finding.kind, "use-after-destroy");
  EXPECT_THAT(journal.result.trace.at(finding.trace_position - 1).text,
              testing::StartsWith("ibv_reg_mr pd#"));
  EXPECT_LT(environment.injected_delay(), 60s);
}

TEST_F(Calls, DisarmingLetsGoOfThreadsAndEvents) {
  arm("at=ADDR_RESOLVED,delay=1000s");
  arm("at=alloc,nth=1..,delay=1000s");
  ASSERT_EQ(resolve_address(), 0);
  while (pipeline->times_fired() == 0) EXPECT_TRUE(stays_quiet(client));
  std::thread held([&] { pipeline->alloc(); });
  while (pipeline->times_fired() == 1) std::this_thread::yield();
  pipeline->disarm_all();
  held.join();
  expect(client, RDMA_CM_EVENT_ADDR_RESOLVED);
  pipeline->alloc();
  EXPECT_EQ(pipeline->times_fired(), 2U);
}

class Sweeping : public Rig {
  Options options() override { return {.visits_per_point = 2}; }
};

TEST_F(Sweeping, ListsCallsEventsAndCompletionsButNoDestroys) {
  connect();
  post_receives(server, 101, 3);
  post_sends(client, "s");
  completions(client, 1);
  completions(server, 1);
  close(client);
  std::vector<std::string> specs;
  for (const auto& fault : faults::sweep_faults(pipeline->reached())) specs.push_back(to_string(fault));
  EXPECT_THAT(specs, testing::IsSupersetOf(
                         {"at=rdma_create_qp,nth=2,fail=ENOMEM", "at=ROUTE_RESOLVED,become=ROUTE_ERROR",
                          "at=ESTABLISHED,nth=2,become=REJECTED", "at=send_completion,become=RETRY_EXC_ERR",
                          "at=receive_completion,become=LOC_LEN_ERR", "at=ibv_post_recv,nth=2,fail=ENOMEM"}));
  EXPECT_THAT(specs, testing::Each(testing::Not(testing::ContainsRegex("destroy|ack|post_recv,nth=3"))));
}

}  // namespace
}  // namespace verbstorm::interpose
