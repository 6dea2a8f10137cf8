#include "sim/contract/peer.hpp"

namespace verbstorm::contract {
namespace {

using Data = Pair;

TEST_F(Data, SendGathersAndScatters) {
  connect();
  client.fill("abc");
  client.fill("defgh", 100);
  ibv_sge from[] = {client.sge(3), client.sge(5, 100)};
  ibv_sge into[] = {server.sge(6), server.sge(50, 200)};
  ibv_recv_wr receive{.wr_id = 1, .sg_list = into, .num_sge = 2};
  ibv_recv_wr* bad = nullptr;
  ASSERT_EQ(ibv_post_recv(server.qp, &receive, &bad), 0);
  ibv_send_wr send = client.request(IBV_WR_SEND, 2, 0);
  send.sg_list = from;
  send.num_sge = 2;
  ASSERT_EQ(client.post(send), 0);

  const ibv_wc received = server.completion();
  EXPECT_EQ(std::tuple(received.wr_id, received.status, received.opcode, received.byte_len, received.qp_num),
            std::tuple(1U, IBV_WC_SUCCESS, IBV_WC_RECV, 8U, server.qp->qp_num));
  EXPECT_EQ((received.wc_flags & IBV_WC_GRH) != 0, on(Device::rxe));
  EXPECT_EQ(server.text(6) + server.text(2, 200), "abcdefgh");
  const ibv_wc sent = client.completion();
  EXPECT_EQ(std::tuple(sent.wr_id, sent.status, sent.opcode), std::tuple(2U, IBV_WC_SUCCESS, IBV_WC_SEND));
}

// The QP has asked for two SGEs, and for 16 bytes of inline data.
TEST_F(Data, ASoftDeviceTakesAsMuchInlineAsItsSgesWouldFill) {
  connect();
  ASSERT_EQ(server.receive(1), 0);
  ibv_send_wr send = client.request(IBV_WR_SEND, 2, 2 * sizeof(ibv_sge));
  send.send_flags |= IBV_SEND_INLINE;
  EXPECT_EQ(client.post(send) == 0, !on(Device::strict));
}

TEST_F(Data, InlinePayloadIsTakenAtThePostAndNeedsNoKey) {
  connect();
  ASSERT_EQ(server.receive(1), 0);
  std::string payload = "inline";
  ibv_send_wr send = client.request(IBV_WR_SEND, 2, 6);
  *send.sg_list = {reinterpret_cast<std::uintptr_t>(payload.data()), 6, 0};
  send.send_flags |= IBV_SEND_INLINE;
  ASSERT_EQ(client.post(send), 0);
  payload = "spoilt";
  EXPECT_EQ(server.completion().byte_len, 6U);
  EXPECT_EQ(server.text(6), "inline");
}

TEST_F(Data, ImmediateDataWorksWithNoPayloadExceptOnIwarp) {
  connect();
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_SEND_WITH_IMM}) {
    ASSERT_EQ(server.receive(1, 0), by_device(0, 0, -EINVAL));
    ibv_send_wr wr = client.request(opcode, 2, 0);
    wr.imm_data = 0x1234;
    ASSERT_EQ(client.post(wr), by_device(0, 0, -EINVAL));
    if (on(Device::siw)) continue;
    const ibv_wc wc = server.completion();
    EXPECT_EQ(wc.opcode, opcode == IBV_WR_SEND_WITH_IMM ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM);
    EXPECT_EQ(std::tuple(wc.status, wc.imm_data, wc.byte_len), std::tuple(IBV_WC_SUCCESS, 0x1234U, 0U));
    EXPECT_NE(wc.wc_flags & IBV_WC_WITH_IMM, 0U);
  }
}

TEST_F(Data, WriteLandsBeforeTheSendBehindIt) {
  connect();
  const std::string payload(8192, 'w');
  client.fill(payload);
  ASSERT_EQ(server.receive(1, 8, 9000), 0);
  ASSERT_EQ(client.post(client.request(IBV_WR_RDMA_WRITE, 2, 8192, &server)), 0);
  ASSERT_EQ(client.send(3), 0);
  EXPECT_EQ(server.completion().status, IBV_WC_SUCCESS);
  EXPECT_EQ(server.text(8192), payload);
  EXPECT_EQ(client.completion().opcode, IBV_WC_RDMA_WRITE);
  EXPECT_EQ(client.completion().wr_id, 3U);
}

TEST_F(Data, ReadFetchesThePeersMemory) {
  connect();
  server.fill("remote");
  ASSERT_EQ(client.post(client.request(IBV_WR_RDMA_READ, 1, 6, &server)), 0);
  const ibv_wc wc = client.completion();
  EXPECT_EQ(std::tuple(wc.status, wc.opcode, wc.byte_len), std::tuple(IBV_WC_SUCCESS, IBV_WC_RDMA_READ, 6U));
  EXPECT_EQ(client.text(6), "remote");
}

TEST_F(Data, FetchAndAddReturnsTheOldValueExceptOnIwarp) {
  connect();
  server.buffer[0] = 40;
  ibv_send_wr wr = client.request(IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 8);
  wr.wr.atomic = {server.sge(8).addr, 2, 0, server.mr->rkey};
  ASSERT_EQ(client.post(wr), by_device(0, 0, -EINVAL));
  if (on(Device::siw)) return;
  EXPECT_EQ(client.completion().opcode, IBV_WC_FETCH_ADD);
  EXPECT_EQ(std::pair(+client.buffer[0], +server.buffer[0]), std::pair(40, 42));
}

TEST_F(Data, QueuesAreRoundedUpAndThenFull) {
  connect({.depth = 10, .cq_size = 100});
  EXPECT_EQ(client.cap.max_recv_wr, by_device(10U, 15U, 10U));
  EXPECT_EQ(client.cap.max_send_wr, by_device(10U, 15U, 10U));
  EXPECT_EQ(client.cq->cqe, by_device(100, 127, 128));
  for (std::uint32_t posted = 0; posted < by_device(10U, 15U, 16U); ++posted)
    ASSERT_EQ(client.receive(posted), 0);
  EXPECT_EQ(client.receive(99), by_device(ENOMEM, ENOMEM, -ENOMEM));
}

TEST_F(Data, UnsignalledSendsFillOnlyAHardwareQueue) {
  connect({.depth = 10});
  ibv_send_wr wr = client.request(IBV_WR_RDMA_WRITE, 1, 8, &server);
  wr.send_flags = 0;
  // A soft device may be a moment behind, so a full queue is given time to empty.
  const auto most_refusals = on(Device::strict) ? 10 : patience / a_while();
  int accepted = 0;
  for (int refusals = 0; accepted < 200 && refusals < most_refusals;) {
    const bool posted = client.post(wr) == 0;
    accepted += posted ? 1 : 0;
    refusals = posted ? 0 : refusals + 1;
    if (!posted) std::this_thread::sleep_for(a_while());
  }
  EXPECT_EQ(accepted, by_device(10, 200, 200));
  EXPECT_FALSE(client.poll());
}

TEST_F(Data, AChainIsPostedUpToItsFirstBadRequest) {
  connect();
  std::vector<ibv_sge> too_many(40, client.sge(1));
  ibv_send_wr first = client.request(IBV_WR_RDMA_WRITE, 1, 8, &server);
  ibv_send_wr second = first;
  second.sg_list = too_many.data();
  second.num_sge = 40;
  first.next = &second;
  ibv_send_wr* bad = nullptr;
  EXPECT_EQ(ibv_post_send(client.qp, &first, &bad), by_device(EINVAL, EINVAL, 0));
  EXPECT_EQ(bad, &second);
  EXPECT_EQ(client.completion().wr_id, 1U);
}

TEST_F(Data, NoSendBeforeTheConnection) {
  resolve();
  ASSERT_EQ(client.make_qp(), 0);
  EXPECT_EQ(client.receive(1), 0);
  EXPECT_EQ(client.send(2), by_device(EINVAL, EINVAL, -1));
}

TEST_F(Data, ArmingGivesOneEventAndDestroyWaitsForItsAck) {
  connect();
  const ibv_send_wr write = client.request(IBV_WR_RDMA_WRITE, 1, 8, &server);
  ASSERT_EQ(client.post(write), 0);
  client.completion();
  EXPECT_FALSE(is_readable(client.cq_channel->fd, a_while()));

  ASSERT_EQ(ibv_req_notify_cq(client.cq, 0), 0);
  ASSERT_EQ(client.post(write), 0);
  ASSERT_EQ(client.post(write), 0);
  ibv_cq* cq = nullptr;
  void* user = nullptr;
  ASSERT_EQ(ibv_get_cq_event(client.cq_channel, &cq, &user), 0);
  EXPECT_EQ(std::pair(cq, user), std::pair(client.cq, static_cast<void*>(&client)));
  client.completion();
  client.completion();
  EXPECT_FALSE(is_readable(client.cq_channel->fd, a_while()));

  auto destroying = std::async(std::launch::async, [&] { client.release(); });
  EXPECT_TRUE(is_blocked(destroying));
  ibv_ack_cq_events(cq, 1);
}

TEST_F(Data, ArmedForSolicitedIgnoresOtherSends) {
  connect();
  ASSERT_EQ(ibv_req_notify_cq(server.cq, 1), 0);
  ibv_send_wr send = client.request(IBV_WR_SEND, 1, 8);
  for (const bool solicited : {false, true}) {
    ASSERT_EQ(server.receive(2), 0);
    if (solicited) send.send_flags |= IBV_SEND_SOLICITED;
    ASSERT_EQ(client.post(send), 0);
    server.completion();
    const bool wakes = solicited && !on(Device::siw);
    EXPECT_EQ(is_readable(server.cq_channel->fd, wakes ? patience : a_while()), wakes);
  }
}

TEST_F(Data, SharedReceivesServeTheQpAndWarnWhenLow) {
  request();
  accept({.shared_receives = true});
  for (const unsigned wr_id : {1U, 2U}) ASSERT_EQ(server.receive(wr_id), 0);
  ibv_srq_attr limit{.srq_limit = 2};
  ASSERT_EQ(ibv_modify_srq(server.srq, &limit, IBV_SRQ_LIMIT), 0);
  ASSERT_EQ(client.send(3), 0);
  const ibv_wc wc = server.completion();
  EXPECT_EQ(std::pair(wc.wr_id, wc.qp_num), std::pair(std::uint64_t{1}, server.qp->qp_num));
  EXPECT_TRUE(server.gets_async(IBV_EVENT_SRQ_LIMIT_REACHED));
  EXPECT_EQ(ibv_destroy_srq(server.srq), EBUSY);

  ASSERT_EQ(server.move_to_error(), 0);
  EXPECT_EQ(server.gets_async(IBV_EVENT_QP_LAST_WQE_REACHED, on(Device::siw) ? a_while() : patience),
            !on(Device::siw));
  EXPECT_FALSE(server.poll());
}

TEST_F(Data, WhatIsInUseCannotBeDestroyed) {
  connect();
  EXPECT_EQ(ibv_destroy_cq(client.cq), EBUSY);
  EXPECT_EQ(ibv_dealloc_pd(client.pd), EBUSY);
  EXPECT_EQ(ibv_destroy_comp_channel(client.cq_channel), EBUSY);
}

}  // namespace
}  // namespace verbstorm::contract
