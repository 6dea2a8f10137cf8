// Each test runs twice, once with the real failure and once with the fault, and expects the same of both.

#include <csignal>
#include <future>

#include "sim/interpose/test_rig.hpp"

namespace verbstorm::interpose {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

class Mishap : public Rig, public testing::WithParamInterface<bool> {
 protected:
  // Arms the fault, or else says that the test has to bring the failure about.
  bool is_real_else(std::string_view fault) {
    if (GetParam()) arm(fault);
    return !GetParam();
  }
  Options options() override { return {.checks = {.refusals = Severity::warning}}; }
  void expect_flush(End& end) {
    EXPECT_THAT(completions(end, 1), ElementsAre(Pair(101, IBV_WC_WR_FLUSH_ERR)));
  }
};

INSTANTIATE_TEST_SUITE_P(Either, Mishap, testing::Bool(),
                         [](const auto& each) { return each.param ? "Injected" : "Real"; });

TEST_P(Mishap, TheSideThatIsToldOfADisconnectKeepsItsQpExceptOnIwarp) {
  connect();
  const bool real = is_real_else("at=ibv_post_recv,raise=DISCONNECTED");
  post_receives(client, 101, 1);
  if (real) rdma_disconnect(server.id);
  EXPECT_EQ(expect(client, RDMA_CM_EVENT_DISCONNECTED).status, 0);
  if (!iwarp) {
    EXPECT_EQ(state_of(client), IBV_QPS_RTS);
    EXPECT_THAT(completions(client, 0), IsEmpty());
  }
  EXPECT_EQ(rdma_disconnect(client.id), 0);
  expect_flush(client);
  expect(server, RDMA_CM_EVENT_DISCONNECTED);
}

TEST_P(Mishap, ARejectionFlushes) {
  const bool real = is_real_else("at=ESTABLISHED,become=REJECTED");
  request();
  post_receives(client, 101, 1);
  if (real) {
    server.id = expect(server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
    rdma_reject(server.id, nullptr, 0);
  } else {
    accept();
  }
  const rdma_cm_event event = expect(client, RDMA_CM_EVENT_REJECTED);
  EXPECT_EQ(event.status, iwarp ? -ECONNRESET : 28);
  EXPECT_TRUE(iwarp || event.param.conn.private_data_len == 148);
  expect_flush(client);
}

TEST_P(Mishap, ADisconnectThatFailsHasMovedTheQp) {
  if (iwarp) GTEST_SKIP() << "siw takes the disconnect of an id that never connected";
  if (is_real_else("at=rdma_disconnect,fail=EINVAL")) {
    resolve();
    equip(client);
  } else {
    connect();
  }
  post_receives(client, 101, 1);
  EXPECT_EQ(rdma_disconnect(client.id), -1);
  EXPECT_EQ(errno, EINVAL);
  EXPECT_EQ(state_of(client), IBV_QPS_ERR);
  expect_flush(client);
}

TEST_P(Mishap, AnAcceptThatFailsHasMovedTheQp) {
  if (iwarp) GTEST_SKIP() << "siw takes any private data";
  const bool real = is_real_else("at=rdma_accept,fail=EINVAL");
  request();
  server.id = expect(server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
  equip(server);
  post_receives(server, 101, 1);
  const std::array<char, 255> data{};
  rdma_conn_param parameters{.private_data = data.data(),
                             .private_data_len = static_cast<std::uint8_t>(real ? data.size() : 0)};
  EXPECT_EQ(rdma_accept(server.id, &parameters), -1);
  EXPECT_EQ(errno, EINVAL);
  expect_flush(server);
}

TEST_P(Mishap, ARemoteAccessErrorBreaksBothEnds) {
  if (iwarp) GTEST_SKIP() << "siw completes a write before the peer has looked at it";
  server.remote_access = IBV_ACCESS_REMOTE_WRITE;
  const bool real = is_real_else("at=send_completion,become=REM_ACCESS_ERR");
  connect();
  post_receives(client, 101, 1);
  post_receives(server, 101, 1);
  post_write(real ? server.mr->rkey ^ 0xff00 : server.mr->rkey);
  EXPECT_THAT(completions(client, 2),
              ElementsAre(Pair(1, IBV_WC_REM_ACCESS_ERR), Pair(101, IBV_WC_WR_FLUSH_ERR)));
  EXPECT_EQ(state_of(client), IBV_QPS_ERR);
  expect_flush(server);
}

TEST_P(Mishap, ARefusedPostNamesItsRequestAndLeavesTheQpWorking) {
  connect();
  const bool real = is_real_else("at=ibv_post_recv,fail=ENOMEM");
  ibv_sge entry{reinterpret_cast<std::uintptr_t>(client.buffer.data()), 64, client.mr->lkey};
  ibv_recv_wr request{.sg_list = &entry, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  int result = 0;
  while (result = ibv_post_recv(client.id->qp, &request, &refused), real && result == 0) continue;
  EXPECT_EQ(std::abs(result), ENOMEM);
  EXPECT_EQ(refused, &request);
  EXPECT_EQ(state_of(client), IBV_QPS_RTS);
  apply_revisions(journal.result.findings);
}

TEST_P(Mishap, ASignalWithoutRestartInterruptsAGet) {
  if (fabric && !GetParam()) GTEST_SKIP() << "a signal does not wake the simulator's sleepers";
  struct sigaction action{};
  struct sigaction before{};
  action.sa_handler = [](int /*signal*/) {};
  ::sigaction(SIGUSR1, &action, &before);
  std::atomic<bool> waiting = is_real_else("at=rdma_get_cm_event,fail=EINTR");
  const auto signaller = std::async(std::launch::async, [&, self = ::pthread_self()] {
    for (; waiting; std::this_thread::sleep_for(10ms)) ::pthread_kill(self, SIGUSR1);
  });
  rdma_cm_event* event = nullptr;
  EXPECT_EQ(rdma_get_cm_event(client.channel, &event), -1);
  EXPECT_EQ(errno, EINTR);
  waiting = false;
  signaller.wait();
  ::sigaction(SIGUSR1, &before, nullptr);
  resolve();
}

}  // namespace
}  // namespace verbstorm::interpose
