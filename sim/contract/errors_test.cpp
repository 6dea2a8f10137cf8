#include <algorithm>

#include "sim/contract/peer.hpp"

namespace verbstorm::contract {
namespace {

class Errors : public Pair {
 protected:
  void expect_both_in_error() {
    EXPECT_TRUE(client.reaches(IBV_QPS_ERR));
    EXPECT_TRUE(server.reaches(IBV_QPS_ERR));
    if (on(Device::siw)) {
      client.expect(RDMA_CM_EVENT_DISCONNECTED);
      server.expect(RDMA_CM_EVENT_DISCONNECTED);
    } else {
      EXPECT_FALSE(client.has_event());
      EXPECT_FALSE(server.has_event());
    }
  }

  void expect_refused(const ibv_send_wr& write) {
    client.fill("unwanted");
    ASSERT_EQ(client.post(write), 0);
    EXPECT_EQ(client.completion().status,
              by_device(IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_ACCESS_ERR, IBV_WC_SUCCESS));
    expect_both_in_error();
    EXPECT_EQ(std::ranges::count(server.buffer, 0), std::ssize(server.buffer));
  }
};

TEST_F(Errors, WrongRemoteKey) {
  connect();
  ibv_send_wr write = client.request(IBV_WR_RDMA_WRITE, 1, 8, &server);
  write.wr.rdma.rkey ^= 0x4000;
  expect_refused(write);
  EXPECT_EQ(server.gets_async(IBV_EVENT_QP_ACCESS_ERR, a_while()), by_device(true, false, false));
}

TEST_F(Errors, WritePastTheEndOfARegion) {
  connect();
  ibv_send_wr write = client.request(IBV_WR_RDMA_WRITE, 1, 8, &server);
  write.wr.rdma.remote_addr += server.buffer.size() - 7;
  expect_refused(write);
}

TEST_F(Errors, WriteToARegionThatIsGone) {
  connect();
  const ibv_send_wr write = client.request(IBV_WR_RDMA_WRITE, 1, 8, &server);
  ASSERT_EQ(ibv_dereg_mr(std::exchange(server.mr, nullptr)), 0);
  expect_refused(write);
}

TEST_F(Errors, WriteToARegionThatAllowsOnlyReads) {
  connect();
  ASSERT_EQ(ibv_dereg_mr(server.mr), 0);
  server.mr =
      ibv_reg_mr(server.pd, server.buffer.data(), 64, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
  expect_refused(client.request(IBV_WR_RDMA_WRITE, 1, 8, &server));
}

TEST_F(Errors, WrongLocalKey) {
  connect();
  ASSERT_EQ(server.receive(1), 0);
  const ibv_send_wr send = client.request(IBV_WR_SEND, 2, 1000);
  send.sg_list->lkey ^= 0x4000;
  ASSERT_EQ(client.post(send), 0);
  EXPECT_EQ(client.completion().status,
            by_device(IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR, IBV_WC_LOC_QP_OP_ERR));
  if (on(Device::siw)) {
    client.expect(RDMA_CM_EVENT_DISCONNECTED);
    server.expect(RDMA_CM_EVENT_DISCONNECTED);
  }
  EXPECT_TRUE(client.reaches(by_device(IBV_QPS_ERR, IBV_QPS_ERR, IBV_QPS_RTS)));
}

TEST_F(Errors, NoReceiveWithEndlessRnrRetries) {
  connect();
  ASSERT_EQ(client.send(1), 0);
  if (on(Device::siw)) {
    EXPECT_EQ(client.completion().status, IBV_WC_SUCCESS);
    expect_both_in_error();
    return;
  }
  EXPECT_FALSE(client.poll());
  ASSERT_EQ(server.receive(2), 0);
  EXPECT_EQ(server.completion().status, IBV_WC_SUCCESS);
  EXPECT_EQ(client.completion().status, IBV_WC_SUCCESS);
}

TEST_F(Errors, NoReceiveWithNoRnrRetries) {
  request();
  parameters.rnr_retry_count = 0;  // The accept sets the client's count.
  accept();
  ASSERT_EQ(client.send(1), 0);
  EXPECT_EQ(client.completion().status,
            by_device(IBV_WC_RNR_RETRY_EXC_ERR, IBV_WC_RNR_RETRY_EXC_ERR, IBV_WC_SUCCESS));
  EXPECT_TRUE(client.reaches(IBV_QPS_ERR));
  if (!on(Device::siw)) {
    EXPECT_EQ(server.state(), IBV_QPS_RTS);
  }
}

TEST_F(Errors, ReceiveTooSmall) {
  connect();
  ASSERT_EQ(server.receive(1, 8), 0);
  ASSERT_EQ(client.send(2, 64), 0);
  EXPECT_EQ(client.completion().status, by_device(IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_OP_ERR, IBV_WC_SUCCESS));
  EXPECT_EQ(server.completion().status,
            by_device(IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_QP_OP_ERR, IBV_WC_LOC_LEN_ERR));
  expect_both_in_error();
}

TEST_F(Errors, FlushedReceivesComeInOrderAndOnlySiwKeepsTheirOpcode) {
  connect();
  for (const unsigned wr_id : {1U, 2U}) ASSERT_EQ(client.receive(wr_id), 0);
  ASSERT_EQ(client.move_to_error(), 0);
  for (const unsigned wr_id : {1U, 2U}) {
    const ibv_wc wc = client.completion();
    EXPECT_EQ(std::tuple(wc.wr_id, wc.status, wc.qp_num),
              std::tuple(wr_id, IBV_WC_WR_FLUSH_ERR, client.qp->qp_num));
    EXPECT_EQ(wc.opcode, by_device(IBV_WC_RDMA_WRITE, IBV_WC_SEND, IBV_WC_RECV));
    EXPECT_EQ(wc.byte_len != 0, on(Device::strict));
  }
}

TEST_F(Errors, PostAfterMovingToError) {
  connect();
  ASSERT_EQ(client.move_to_error(), 0);
  EXPECT_FALSE(client.poll());
  ASSERT_EQ(client.receive(1), 0);
  if (on(Device::strict)) {
    EXPECT_EQ(client.completion().wr_id, 1U);
  }
  EXPECT_FALSE(client.poll());

  ibv_send_wr unsignalled = client.request(IBV_WR_SEND, 2, 8);
  unsignalled.send_flags = 0;
  EXPECT_EQ(client.post(unsignalled), 0);
  std::uint64_t flushed = 0;
  for (int left = by_device(1, 2, 0); left > 0; --left) flushed += client.completion().wr_id;
  EXPECT_EQ(flushed, by_device(2U, 1U + 2U, 0U));
  EXPECT_FALSE(client.poll());
  if (on(Device::siw)) server.expect(RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_FALSE(server.has_event());
  EXPECT_EQ(client.has_event(on(Device::siw) ? patience : a_while()), on(Device::siw));
}

TEST_F(Errors, CqOverrun) {
  request({.cq_size = 4});
  accept();
  const int room = client.cq->cqe;
  for (int posted = 0; posted < room + 1; ++posted) {
    ASSERT_EQ(client.post(client.request(IBV_WR_RDMA_WRITE, 1, 8, &server)), 0);
  }
  ASSERT_TRUE(client.gets_async(IBV_EVENT_CQ_ERR));
  ibv_wc wcs[16];
  if (on(Device::strict)) {
    EXPECT_TRUE(client.gets_async(IBV_EVENT_QP_FATAL));
    EXPECT_EQ(ibv_poll_cq(client.cq, 16, wcs), -EOVERFLOW);
  } else {
    EXPECT_EQ(ibv_poll_cq(client.cq, 16, wcs), room);
  }
  EXPECT_EQ(client.state(), by_device(IBV_QPS_ERR, IBV_QPS_RTS, IBV_QPS_RTS));
}

TEST_F(Errors, OnlyHardwarePurgesTheCompletionsOfADestroyedQp) {
  connect();
  ASSERT_EQ(ibv_req_notify_cq(client.cq, 0), 0);
  ASSERT_EQ(client.post(client.request(IBV_WR_RDMA_WRITE, 1, 8, &server)), 0);
  ASSERT_TRUE(is_readable(client.cq_channel->fd, patience));
  client.destroy_qp();
  EXPECT_EQ(client.poll().has_value(), !on(Device::strict));
}

TEST_F(Errors, PollAfterDestroyingAQpWithAReceivePosted) {
  connect();
  ASSERT_EQ(client.receive(1), 0);
  client.destroy_qp();
  EXPECT_EQ(client.poll().has_value(), on(Device::siw));
}

TEST_F(Errors, OnlyAPolledCompletionFreesHardwareSlots) {
  connect({.depth = 4});
  ibv_send_wr write = client.request(IBV_WR_RDMA_WRITE, 1, 8, &server);
  ASSERT_EQ(ibv_req_notify_cq(client.cq, 0), 0);
  for (std::uint32_t left = client.cap.max_send_wr; left > 0; --left) {
    write.send_flags = left == 1 ? IBV_SEND_SIGNALED : 0;
    ASSERT_EQ(client.post(write), 0);
  }
  ASSERT_TRUE(is_readable(client.cq_channel->fd, patience));
  EXPECT_EQ(client.post(write), by_device(ENOMEM, 0, 0));
  client.completion();
  for (int more = 0; more < 3; ++more) EXPECT_EQ(client.post(write), 0);
}

}  // namespace
}  // namespace verbstorm::contract
