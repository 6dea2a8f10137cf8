#include "sim/checks/rules/test_bench.hpp"

namespace verbstorm::checks {
namespace {

using testing::HasSubstr;

struct Work : TestBench {
  using TestBench::TestBench;

  void exchange(unsigned flags) {
    ASSERT_EQ(receive(server), 0);
    ASSERT_EQ(send(client, flags), 0);
    ASSERT_EQ(complete(server), IBV_WC_SUCCESS);
  }

  ibv_qp* own_qp(ibv_qp_type type, ibv_srq* srq = nullptr) {
    ibv_qp_init_attr attributes = qp_attributes(client, type);
    attributes.srq = srq;
    return ibv_create_qp(client.pd, &attributes);
  }

  static int move(ibv_qp* qp, ibv_qp_state state, int mask) {
    ibv_qp_attr attributes{.qp_state = state, .qkey = 1, .port_num = 1};
    return ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask);
  }

  ibv_qp* datagram_qp() {
    resolve();
    make_resources(client);
    ibv_qp* qp = own_qp(IBV_QPT_UD);
    EXPECT_EQ(move(qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY), 0);
    EXPECT_EQ(move(qp, IBV_QPS_RTR, 0), 0);
    EXPECT_EQ(move(qp, IBV_QPS_RTS, IBV_QP_SQ_PSN), 0);
    return qp;
  }

  ibv_ah* address_handle() {
    ibv_ah_attr attributes{.is_global = 1, .port_num = 1};
    ibv_query_gid(client.id->verbs, 1, 0, &attributes.grh.dgid);
    return ibv_create_ah(client.pd, &attributes);
  }
};

struct WorkOnRxe : Work {
  WorkOnRxe() : Work("rxe") {}
};

TEST_F(Work, LongTrafficWithFullQueuesIsQuiet) {
  connect();
  for (int round = 0; round < 40; ++round) {
    for (std::uint32_t index = 1; index < depth; ++index) exchange(0);
    exchange(IBV_SEND_SIGNALED);
    ASSERT_EQ(complete(client), IBV_WC_SUCCESS);
    ++client.buffer[0];
  }
  close(client);
  close(server);
  finish();
}

TEST_F(Work, ReceiveQueueOverrun) {
  connect();
  for (std::uint32_t index = 0; index <= depth; ++index) receive(client);
  expect("error queue-overrun", "adds 1 to 4 outstanding receives on qp#1, which has room for 4");
}

TEST_F(Work, ASendKeepsItsSlotUntilPolled) {
  connect();
  for (std::uint32_t index = 0; index < depth; ++index) exchange(IBV_SEND_SIGNALED);
  send(client);
  expect("error queue-overrun", "outstanding sends");
}

TEST_F(WorkOnRxe, NeverSignallingIsCaughtWhereTheDeviceHidesIt) {
  connect();
  for (int index = 0; index < 40; ++index) exchange(0);
  expect("error sends-never-signalled", "qp#1");
}

TEST_F(Work, TheRefusedTailOfAChainTakesNoSlots) {
  connect();
  pipeline.arm({.at = faults::Point::call(Op::ibv_post_recv), .action = faults::Fail{ENOMEM, 1}});
  std::array<ibv_recv_wr, 3> chain{{{.next = &chain[1]}, {.next = &chain[2]}, {}}};
  ibv_recv_wr* bad = nullptr;
  ASSERT_EQ(ibv_post_recv(client.id->qp, chain.data(), &bad), ENOMEM);
  ASSERT_EQ(ibv_post_recv(client.id->qp, chain.data(), &bad), 0);
  EXPECT_THAT(findings(), testing::IsEmpty());
  receive(client);
  expect("error queue-overrun", "to 4 outstanding");
}

TEST_F(Work, RequestsStayWithinTheCaps) {
  connect();
  std::array<ibv_sge, 2> entries{client.entry(), client.entry(8)};
  ibv_recv_wr request{.sg_list = entries.data(), .num_sge = 2};
  ibv_recv_wr* bad = nullptr;
  ibv_post_recv(client.id->qp, &request, &bad);
  expect("error request-too-large", "2 scatter entries; the QP allows 1");
  send(client.id->qp, {client.entry().addr, 200, 0}, IBV_SEND_INLINE);
  expect("error request-too-large", "200 bytes inline");
}

TEST_F(Work, NoSendBeforeTheConnection) {
  resolve();
  make_qp(client);
  receive(client);
  send(client);
  expect("error post-before-ready", "before id#1 is connected");
}

TEST_F(Work, AQpOfOnesOwnClimbsInOrder) {
  resolve();
  make_resources(client);
  ibv_qp* qp = own_qp(IBV_QPT_RC);
  receive(qp, client.entry());
  expect("error post-before-ready", "RESET");
  move(qp, IBV_QPS_RTS, 0);
  expect("error bad-qp-transition", "from RESET to RTS");
  ibv_qp_attr attributes{.qp_state = IBV_QPS_INIT, .port_num = 1};
  ibv_modify_qp(qp, &attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT);
  expect("error bad-qp-transition", "needs IBV_QP_ACCESS_FLAGS");
  EXPECT_EQ(move(qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS), 0);
  send(qp, client.entry());
  expect("error post-before-ready", "in INIT, not RTS");
}

TEST_F(Work, ReceivesGoToTheSrq) {
  resolve();
  make_resources(client);
  ibv_srq_init_attr attributes{.attr = {.max_wr = 1, .max_sge = 1}};
  ibv_srq* srq = ibv_create_srq(client.pd, &attributes);
  receive(own_qp(IBV_QPT_RC, srq), client.entry());
  expect("error receive-bypasses-srq", "srq#1");
  ibv_recv_wr request{};
  ibv_recv_wr* bad = nullptr;
  for (int index = 0; index < 2; ++index) ibv_post_srq_recv(srq, &request, &bad);
  expect("error queue-overrun", "found srq#1 full");
  ibv_destroy_srq(srq);
  expect("error destroy-order", "qp#1");
}

TEST_F(Work, ABufferLiesWithinItsMr) {
  connect();
  receive(client.id->qp, client.entry(248));
  EXPECT_THAT(findings(), testing::IsEmpty());
  receive(client.id->qp, client.entry(249));
  expect("error bad-sge", "not within the 256 of mr#1");
}

TEST_F(Work, AKeyIsAliveAndOfTheSamePd) {
  connect();
  receive(client.id->qp, {client.entry().addr, 8,
                          ibv_reg_mr(ibv_alloc_pd(client.id->verbs), client.buffer.data(), 8, 0)->lkey});
  expect("error bad-sge", "mr#3, which is not in the queue's pd#");
  const ibv_sge stale = client.entry();
  ibv_dereg_mr(client.mr);
  send(client.id->qp, stale);
  expect("error bad-sge", "deregistered at");
}

TEST_F(Work, AKeyExistsAndHasTheRights) {
  connect();
  client.mr = ibv_reg_mr(client.pd, client.buffer.data(), client.buffer.size(), 0);
  receive(client);
  expect("error bad-sge", "lacks IBV_ACCESS_LOCAL_WRITE");
  send(client.id->qp, {client.entry().addr, 8, 0x7eadbeef});
  expect("error bad-sge", "an lkey that no MR");
}

TEST_F(Work, DeregisteringUnderWorkMattersOnlyWhileTheQpRuns) {
  connect();
  receive(client);
  receive(server);
  rdma_disconnect(server.id);
  ibv_dereg_mr(server.mr);
  EXPECT_THAT(findings(), testing::IsEmpty());
  ibv_dereg_mr(client.mr);
  expect("warning mr-has-work", "mr#1");
}

TEST_F(Work, ABufferIsLeftAloneUntilItsCompletion) {
  connect();
  exchange(IBV_SEND_SIGNALED);
  ++client.buffer[7];
  complete(client);
  expect("warning buffer-changed", "mr#1");
}

TEST_F(Work, ThePeerMayChangeABufferThroughAnotherRegion) {
  connect();
  ibv_mr* open = ibv_reg_mr(client.pd, client.buffer.data(), client.buffer.size(),
                            IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  exchange(IBV_SEND_SIGNALED);
  ++client.buffer[7];
  complete(client);
  EXPECT_THAT(findings(), testing::IsEmpty());
  ibv_dereg_mr(open);
}

TEST_F(Work, AnAddressHandleOutlivesItsSend) {
  ibv_qp* qp = datagram_qp();
  ibv_ah* finished = address_handle();
  send(qp, client.entry(), IBV_SEND_SIGNALED, finished);
  complete(client);
  ibv_destroy_ah(finished);
  ibv_ah* busy = address_handle();
  send(qp, client.entry(), IBV_SEND_SIGNALED, busy);
  ibv_destroy_ah(busy);
  expect("error ah-has-work", "ah#2");
  send(qp, client.entry(), IBV_SEND_SIGNALED, finished);
  expect("error use-after-destroy", "ah#1");
}

TEST_F(Work, AnUnsignalledDatagramLeavesRoomForDoubt) {
  ibv_qp* qp = datagram_qp();
  ibv_ah* ah = address_handle();
  send(qp, client.entry(), 0, ah);
  ibv_destroy_ah(ah);
  expect("warning ah-has-work", "unsignalled");
}

TEST_F(Work, AFlushOverrunsASmallCq) {
  connect(2);
  for (std::uint32_t index = 0; index < depth; ++index) receive(client);
  rdma_disconnect(client.id);
  expect("warning cq-too-small", "flushes 4 requests of qp#1 into cq#1, which has room for 2");
  ibv_async_event event{};
  ibv_get_async_event(client.id->verbs, &event);
  ibv_ack_async_event(&event);
  expect("error cq-overrun", "cq#1");
  ibv_wc completion{};
  while (ibv_poll_cq(client.cq, 1, &completion) > 0) {
  }
  expect("error cq-overrun", "cq#1");
}

TEST_F(Work, PollingAfterAnUndrainedQpHasGone) {
  connect();
  ibv_wc completion{};
  receive(server);
  receive(client);
  rdma_disconnect(server.id);
  complete(server);
  for (End* end : {&server, &client}) {
    EXPECT_THAT(findings(), testing::IsEmpty());
    rdma_destroy_qp(end->id);
    ibv_poll_cq(end->cq, 1, &completion);
  }
  expect("warning qp-not-drained", "qp#1");
}

TEST_F(Work, ASendThatFindsNoReceive) {
  parameters.rnr_retry_count = 0;
  connect();
  send(client);
  EXPECT_EQ(complete(client), IBV_WC_RNR_RETRY_EXC_ERR);
  expect("warning receiver-not-ready", "qp#1");
}

TEST_F(Work, AHangMentionsAQpThatWillNotFlush) {
  connect();
  receive(server);
  rdma_disconnect(client.id);
  await(server, RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_THAT(hang(), HasSubstr("qp#2 will not flush until rdma_disconnect"));
}

TEST_F(Work, AHangMentionsAnUnarmedCqAndThenAnUnackedEvent) {
  resolve();
  make_resources(client);
  ibv_comp_channel* channel = ibv_create_comp_channel(client.id->verbs);
  client.cq = ibv_create_cq(client.id->verbs, 8, nullptr, channel, 0);
  ibv_qp* qp = own_qp(IBV_QPT_RC);
  move(qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  receive(qp, client.entry());
  std::thread sleeper([&] {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    ibv_get_cq_event(channel, &cq, &context);
  });
  EXPECT_THAT(hang(), HasSubstr("nobody has armed cq#2"));
  ibv_req_notify_cq(client.cq, 0);
  move(qp, IBV_QPS_ERR, 0);
  sleeper.join();
  ibv_destroy_qp(qp);
  std::thread closer([&] { ibv_destroy_cq(client.cq); });
  EXPECT_THAT(hang(), HasSubstr("acknowledge 1 completion event of cq#2"));
  ibv_ack_cq_events(client.cq, 1);
  closer.join();
}

}  // namespace
}  // namespace verbstorm::checks
