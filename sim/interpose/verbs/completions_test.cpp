#include <future>

#include "sim/interpose/test_rig.hpp"

namespace verbstorm::interpose {
namespace {

using testing::ElementsAre;
using testing::Pair;
constexpr auto flushed = IBV_WC_WR_FLUSH_ERR;

class DataFaults : public Rig {
 protected:
  // Devices raise events of their own when a QP fails, so others are passed over.
  static ibv_async_event await_async(End& end, ibv_event_type type) {
    ibv_async_event event{};
    while (readable(end.id->verbs->async_fd) && ibv_get_async_event(end.id->verbs, &event) == 0) {
      if (event.event_type == type) return event;
      ibv_ack_async_event(&event);
    }
    throw std::runtime_error(std::string("no ") + ibv_event_type_str(type));
  }
};

TEST_F(DataFaults, AnErrorCompletionFlushesAllBehindItInOrder) {
  connect();
  arm("at=completion,nth=2,become=RETRY_EXC_ERR");
  post_receives(server, 101, 6);
  post_sends(client, "susuus");
  ASSERT_EQ(completions(server, 6).size(), 6U) << "a receive cannot end in that status";
  EXPECT_THAT(completions(client, 5), ElementsAre(Pair(1, IBV_WC_SUCCESS), Pair(3, IBV_WC_RETRY_EXC_ERR),
                                                  Pair(4, flushed), Pair(5, flushed), Pair(6, flushed)));
  if (!iwarp) {  // siw does not report the state.
    EXPECT_EQ(state_of(client), IBV_QPS_ERR);
  }
}

TEST_F(DataFaults, UnsignalledSendsAtTheEndAreFlushedToo) {
  connect();
  arm("at=completion,become=RETRY_EXC_ERR");
  post_receives(server, 101, 3);
  post_sends(client, "suu");
  completions(server, 3);
  Completed expected{{1, IBV_WC_RETRY_EXC_ERR}, {2, flushed}, {3, flushed}};
  if (iwarp) expected.resize(1);  // siw completes nothing that is posted after the error.
  EXPECT_EQ(completions(client, expected.size()), expected);
}

TEST_F(DataFaults, AFailedReceiveFlushesTheOthers) {
  connect();
  arm("at=receive_completion,become=LOC_LEN_ERR");
  post_receives(server, 101, 3);
  post_sends(client, "us");
  completions(client, 1);
  EXPECT_THAT(completions(server, 3),
              ElementsAre(Pair(101, IBV_WC_LOC_LEN_ERR), Pair(102, flushed), Pair(103, flushed)));
}

TEST_F(DataFaults, ARemoteAccessErrorBreaksTheResponderToo) {
  server.remote_access = IBV_ACCESS_REMOTE_WRITE;
  connect();
  arm("at=completion,become=REM_ACCESS_ERR");
  post_receives(server, 101, 2);
  post_sends(client, "s");
  EXPECT_THAT(completions(client, 1), ElementsAre(Pair(1, IBV_WC_SUCCESS))) << "a send names no memory";
  post_write(server.mr->rkey);
  EXPECT_THAT(completions(client, 1), ElementsAre(Pair(1, IBV_WC_REM_ACCESS_ERR)));
  EXPECT_THAT(completions(server, 2), ElementsAre(Pair(101, IBV_WC_SUCCESS), Pair(102, flushed)));
  ibv_async_event event = await_async(server, IBV_EVENT_QP_ACCESS_ERR);
  EXPECT_EQ(event.element.qp, server.id->qp);
  ibv_ack_async_event(&event);
}

TEST_F(DataFaults, ACompletionHeldBackComesInOrderWithACqEvent) {
  connect();
  arm("at=receive_completion,hold=ibv_query_qp,limit=60s");
  post_receives(server, 101, 2);
  post_sends(client, "us");
  completions(client, 1);
  while (pipeline->times_fired() == 0) EXPECT_TRUE(completions(server, 0).empty());
  EXPECT_FALSE(readable(server.notices->fd, 0s));
  ASSERT_EQ(ibv_req_notify_cq(server.cq, 0), 0);

  ibv_cq* cq = nullptr;
  void* context = nullptr;
  auto woken =
      std::async(std::launch::async, [&] { return ibv_get_cq_event(server.notices, &cq, &context); });
  state_of(client);
  ASSERT_EQ(woken.get(), 0);
  EXPECT_EQ(context, &server);
  ibv_ack_cq_events(cq, 1);  // If this reached the provider, the CQ's destroy would hang.
  EXPECT_THAT(completions(server, 2), ElementsAre(Pair(101, IBV_WC_SUCCESS), Pair(102, IBV_WC_SUCCESS)));
}

TEST_F(DataFaults, OnlyARequestThatNeedsAReceiveFindsNone) {
  server.remote_access = IBV_ACCESS_REMOTE_WRITE;
  connect();
  arm("at=send_completion,become=RNR_RETRY_EXC_ERR");
  never_fire = iwarp ? 1 : 0;
  post_write(server.mr->rkey);
  EXPECT_THAT(completions(client, 1), ElementsAre(Pair(1, IBV_WC_SUCCESS)));
  post_receives(server, 101, 1);
  post_sends(client, "s");
  EXPECT_THAT(completions(client, 1),
              ElementsAre(Pair(1, iwarp ? IBV_WC_SUCCESS : IBV_WC_RNR_RETRY_EXC_ERR)));
}

TEST_F(DataFaults, ARaisedQpErrorFlushes) {
  connect();
  arm("at=ibv_post_recv,nth=2,raise=QP_ERROR");
  post_receives(client, 101, 2);
  EXPECT_THAT(completions(client, 2), ElementsAre(Pair(101, flushed), Pair(102, flushed)));
}

TEST_F(DataFaults, AFatalEventFlushesAndHoldsUpTheDestroyUntilItIsAcked) {
  connect();
  arm("at=ibv_post_recv,raise=QP_FATAL");
  post_receives(client, 101, 1);
  ibv_async_event event = await_async(client, IBV_EVENT_QP_FATAL);
  EXPECT_THAT(completions(client, 1), ElementsAre(Pair(101, flushed)));
  auto destroyed = std::async(std::launch::async, [&] { rdma_destroy_qp(client.id); });
  EXPECT_EQ(destroyed.wait_for(quiet_time), std::future_status::timeout);
  ibv_ack_async_event(&event);
}

TEST_F(DataFaults, TheLastWqeIsReachedOnce) {
  connect();
  ibv_srq_init_attr size{.attr = {.max_wr = 1, .max_sge = 1}};
  ibv_srq* srq = ibv_create_srq(client.pd, &size);
  ibv_qp_init_attr wanted{
      .send_cq = client.cq, .recv_cq = client.cq, .srq = srq, .cap = {1, 0, 1, 0}, .qp_type = IBV_QPT_RC};
  ibv_qp* qp = ibv_create_qp(client.pd, &wanted);
  ASSERT_NE(qp, nullptr);
  arm("at=ibv_modify_qp,raise=QP_LAST_WQE_REACHED");
  ibv_qp_attr init{.qp_state = IBV_QPS_INIT, .port_num = 1};
  EXPECT_EQ(ibv_modify_qp(qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
            0);
  ibv_async_event event = await_async(client, IBV_EVENT_QP_LAST_WQE_REACHED);
  ibv_ack_async_event(&event);
  EXPECT_FALSE(readable(client.id->verbs->async_fd, quiet_time));
  ibv_destroy_qp(qp);
  ibv_destroy_srq(srq);
}

TEST_F(DataFaults, APortEventLeavesTheConnectionWorking) {
  connect();
  arm("at=ibv_post_recv,raise=PORT_ERR");
  post_receives(server, 101, 1);
  ibv_async_event event = await_async(server, IBV_EVENT_PORT_ERR);
  EXPECT_EQ(event.element.port_num, 1);
  ibv_ack_async_event(&event);
  post_sends(client, "s");
  EXPECT_THAT(completions(server, 1), ElementsAre(Pair(101, IBV_WC_SUCCESS)));
}

}  // namespace
}  // namespace verbstorm::interpose
