// Datagrams, and QPs that the program steers itself. iWARP has neither.

#include <arpa/inet.h>

#include <algorithm>

#include "sim/contract/peer.hpp"

namespace verbstorm::contract {
namespace {

class ByHand : public Pair {
 protected:
  ~ByHand() override {
    client.release();
    server.release();
    for (ibv_context* context : opened) ibv_close_device(context);
  }

  void open(Peer& peer, PathEnd end, ibv_qp_type type) {
    ibv_device** list = ibv_get_device_list(nullptr);
    for (ibv_device** device = list; *device != nullptr; ++device) {
      if (ibv_get_device_name(*device) == network().device(end)) opened.push_back(ibv_open_device(*device));
    }
    ibv_free_device_list(list);
    peer.make_resources(opened.back(), {});
    ibv_qp_init_attr attributes = peer.qp_attributes({}, type);
    peer.qp = ibv_create_qp(peer.pd, &attributes);
  }

  ibv_gid gid_of(PathEnd end) {
    ibv_gid gid{};
    require(inet_pton(AF_INET6, ("::ffff:" + network().address(end)).c_str(), gid.raw) == 1, "inet_pton");
    return gid;
  }

  std::uint8_t gid_index(const Peer& peer, PathEnd end) {
    ibv_gid gid{};
    for (std::uint8_t index = 0; index < 8 && ibv_query_gid(peer.context, 1, index, &gid) == 0; ++index) {
      if (std::ranges::equal(gid.raw, gid_of(end).raw)) return index;
    }
    throw std::runtime_error("the address is not in the GID table");
  }

  void join(Peer& peer, PathEnd end, const Peer& other, PathEnd other_end, std::uint8_t retries) {
    ibv_qp_attr attributes{
        .qp_state = IBV_QPS_INIT, .path_mtu = IBV_MTU_1024, .dest_qp_num = other.qp->qp_num};
    attributes.ah_attr = {
        .grh = {.dgid = gid_of(other_end), .sgid_index = gid_index(peer, end), .hop_limit = 1},
        .is_global = 1,
        .port_num = 1};
    attributes.port_num = 1;
    attributes.timeout = 14;
    attributes.retry_cnt = retries;
    const auto move = [&](ibv_qp_state state, int mask) {
      attributes.qp_state = state;
      require(ibv_modify_qp(peer.qp, &attributes, IBV_QP_STATE | mask) == 0, "ibv_modify_qp");
    };
    move(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    move(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    move(IBV_QPS_RTS,
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
  }

  void join_both(std::uint8_t retries) {
    open(client, client_end, IBV_QPT_RC);
    open(server, server_end, IBV_QPT_RC);
    join(client, client_end, server, server_end, retries);
    join(server, server_end, client, client_end, retries);
  }

  std::vector<ibv_context*> opened;
};

TEST_F(ByHand, OnlyIwarpLacksDatagramQps) {
  open(client, client_end, IBV_QPT_UD);
  EXPECT_EQ(client.qp == nullptr ? errno : 0, by_device(0, 0, EOPNOTSUPP));
}

class Roce : public ByHand {
 protected:
  void SetUp() override {
    if (on(Device::siw)) GTEST_SKIP() << "not part of iWARP";
  }
};

TEST_F(Roce, QpsJoinedByHandCarryWhatTheirAccessFlagsAllow) {
  join_both(7);
  ASSERT_EQ(server.receive(1), 0);
  ASSERT_EQ(client.send(2), 0);
  EXPECT_EQ(server.completion().status, IBV_WC_SUCCESS);
  EXPECT_EQ(client.completion().status, IBV_WC_SUCCESS);
  ASSERT_EQ(client.post(client.request(IBV_WR_RDMA_WRITE, 3, 8, &server)), 0);
  EXPECT_EQ(client.completion().status, IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(Roce, ASendToADestroyedQpRunsOutOfRetries) {
  join_both(2);
  server.destroy_qp();
  ASSERT_EQ(client.send(1), 0);
  ASSERT_EQ(client.send(2), 0);
  EXPECT_EQ(client.completion().status, IBV_WC_RETRY_EXC_ERR);
  EXPECT_EQ(client.completion().status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(client.qp->state, IBV_QPS_RTS);  // The cached copy knows nothing of it.
  EXPECT_EQ(client.state(), IBV_QPS_ERR);
}

TEST_F(Roce, ATransitionNeedsItsStateAndItsAttributes) {
  open(client, client_end, IBV_QPT_RC);
  EXPECT_EQ(client.receive(1) == 0, false);
  ibv_qp_attr attributes{.qp_state = IBV_QPS_RTS, .port_num = 1};
  EXPECT_EQ(ibv_modify_qp(client.qp, &attributes, IBV_QP_STATE), EINVAL);
  attributes.qp_state = IBV_QPS_INIT;
  EXPECT_EQ(ibv_modify_qp(client.qp, &attributes, IBV_QP_STATE | IBV_QP_PORT), EINVAL);
  EXPECT_EQ(client.state(), IBV_QPS_RESET);
}

TEST_F(Roce, AClientWithItsOwnQpFinishesTheHandshakeItself) {
  listen();
  resolve();
  client.make_resources(client.id->verbs, {});
  ibv_qp_init_attr initial = client.qp_attributes({}, IBV_QPT_RC);
  client.qp = ibv_create_qp(client.pd, &initial);
  parameters.qp_num = client.qp->qp_num;
  parameters.initiator_depth = 2;
  ASSERT_EQ(rdma_connect(client.id, &parameters), 0);
  const rdma_conn_param asked = server.expect(RDMA_CM_EVENT_CONNECT_REQUEST).event.param.conn;
  EXPECT_EQ(std::tuple(asked.qp_num, +asked.responder_resources, +asked.initiator_depth),
            std::tuple(client.qp->qp_num, 2, 4));
  ASSERT_EQ(server.make_qp(), 0);
  ASSERT_EQ(rdma_accept(server.id, nullptr), 0);
  client.expect(RDMA_CM_EVENT_CONNECT_RESPONSE);
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    ibv_qp_attr attributes{.qp_state = state};
    int mask = 0;
    ASSERT_EQ(rdma_init_qp_attr(client.id, &attributes, &mask), 0);
    ASSERT_EQ(ibv_modify_qp(client.qp, &attributes, mask), 0);
  }

  ASSERT_EQ(server.receive(1), 0);
  ASSERT_EQ(client.send(2), 0);
  EXPECT_EQ(server.completion().status, IBV_WC_SUCCESS);  // Data can come before ESTABLISHED.
  EXPECT_FALSE(server.has_event());
  ASSERT_EQ(rdma_establish(client.id), 0);
  server.expect(RDMA_CM_EVENT_ESTABLISHED);
}

TEST_F(Roce, DatagramsCarryARoutingHeaderThatLeadsBack) {
  port_space = RDMA_PS_UDP;
  EXPECT_EQ(request().data.size(), 180U);
  rdma_ud_param service = accept().event.param.ud;
  EXPECT_EQ(std::pair(service.qp_num, service.qkey),
            std::pair(server.qp->qp_num, std::uint32_t{RDMA_UDP_QKEY}));
  const auto send = [](Peer& from, ibv_ah* ah, std::uint32_t qp_number, std::uint32_t qkey) {
    ibv_send_wr wr = from.request(IBV_WR_SEND, 1, 8);
    wr.wr.ud = {ah, qp_number, qkey};
    return from.post(wr) == 0 && from.completion().status == IBV_WC_SUCCESS;
  };

  ibv_ah* there = ibv_create_ah(client.pd, &service.ah_attr);
  ASSERT_EQ(server.receive(2, 64, 1024), 0);
  client.fill("datagram");
  EXPECT_TRUE(send(client, there, service.qp_num, service.qkey + 1));
  EXPECT_FALSE(server.poll());
  EXPECT_TRUE(send(client, there, service.qp_num, service.qkey));
  ibv_wc wc = server.completion();
  EXPECT_EQ(std::pair(wc.byte_len, wc.src_qp), std::pair(48U, client.qp->qp_num));
  EXPECT_EQ(server.text(8, 1024 + 40), "datagram");

  ibv_ah* back = ibv_create_ah_from_wc(server.pd, &wc, reinterpret_cast<ibv_grh*>(&server.buffer[1024]), 1);
  ASSERT_NE(back, nullptr);
  ASSERT_EQ(client.receive(3), 0);
  EXPECT_TRUE(send(server, back, wc.src_qp, service.qkey));
  EXPECT_EQ(client.completion().wr_id, 3U);
  EXPECT_EQ(ibv_destroy_ah(there), 0);
  EXPECT_EQ(ibv_destroy_ah(back), 0);
}

TEST_F(Roce, ADatagramServiceThatNobodyOffersIsUnreachable) {
  port_space = RDMA_PS_UDP;
  resolve();
  ASSERT_EQ(client.make_qp(), 0);
  ASSERT_EQ(rdma_connect(client.id, &parameters), 0);
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_UNREACHABLE).event.status, 1);
}

}  // namespace
}  // namespace verbstorm::contract
