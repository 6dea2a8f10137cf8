#include "sim/contract/peer.hpp"

namespace verbstorm::contract {
namespace {

// The server binds a window over bytes 64 to 127 of its buffer, and the client writes through it.
class Windows : public Pair {
 protected:
  ~Windows() override {
    if (window != nullptr) ibv_dealloc_mw(window);
  }

  // False on iWARP, which has none.
  bool make_window(ibv_mw_type type) {
    connect();
    window = ibv_alloc_mw(server.pd, type);
    EXPECT_EQ(window == nullptr ? errno : 0, by_device(0, 0, EOPNOTSUPP));
    return window != nullptr;
  }

  ibv_mw_bind_info range() { return {server.mr, server.sge(0, 64).addr, 64, IBV_ACCESS_REMOTE_WRITE}; }

  ibv_wc_status bind_type_2(bool store_key = true) {
    key = ibv_inc_rkey(window->rkey);
    ibv_send_wr wr = server.request(IBV_WR_BIND_MW, 1, 0);
    wr.bind_mw = {window, key, range()};
    require(server.post(wr) == 0, "posting a bind");
    if (store_key) window->rkey = key;
    return server.completion().status;
  }

  ibv_wc_status bind_type_1(const ibv_mw_bind_info& info) {
    ibv_mw_bind bind{1, IBV_SEND_SIGNALED, info};
    require(ibv_bind_mw(server.qp, window, &bind) == 0, "ibv_bind_mw");
    return server.completion().status;
  }

  ibv_wc_status invalidate_locally() {
    ibv_send_wr wr = server.request(IBV_WR_LOCAL_INV, 2, 0);
    wr.invalidate_rkey = key;
    require(server.post(wr) == 0, "posting an invalidation");
    return server.completion().status;
  }

  // Returns the server's completion.
  ibv_wc invalidate_remotely() {
    require(server.receive(3) == 0, "ibv_post_recv");
    ibv_send_wr wr = client.request(IBV_WR_SEND_WITH_INV, 4, 8);
    wr.invalidate_rkey = key;
    require(client.post(wr) == 0, "posting a send");
    client.completion();
    return server.completion();
  }

  ibv_wc_status write(std::size_t offset = 64) {
    ibv_send_wr wr = client.request(IBV_WR_RDMA_WRITE, 5, 8);
    wr.wr.rdma = {server.sge(0, offset).addr, key};
    require(client.post(wr) == 0, "posting a write");
    return client.completion().status;
  }

  ibv_mw* window = nullptr;
  std::uint32_t key = 0;
};

TEST_F(Windows, Type2IsBoundInvalidatedFromEitherSideAndBoundAgain) {
  if (!make_window(IBV_MW_TYPE_2)) return;
  client.fill("windowed");
  ASSERT_EQ(bind_type_2(), IBV_WC_SUCCESS);
  EXPECT_EQ(write(), IBV_WC_SUCCESS);
  EXPECT_EQ(server.text(8, 64), "windowed");

  const ibv_wc wc = invalidate_remotely();
  EXPECT_EQ(std::pair(wc.status, wc.invalidated_rkey), std::pair(IBV_WC_SUCCESS, key));
  EXPECT_EQ(wc.wc_flags & ~unsigned{IBV_WC_GRH}, on(Device::rxe) ? 0x4U : unsigned{IBV_WC_WITH_INV});

  ASSERT_EQ(bind_type_2(), IBV_WC_SUCCESS);
  EXPECT_EQ(write(), IBV_WC_SUCCESS);
  EXPECT_EQ(invalidate_locally(), IBV_WC_SUCCESS);
  EXPECT_EQ(write(), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Windows, Type2CannotBeBoundAgainUnlessItsKeyWasStored) {
  if (!make_window(IBV_MW_TYPE_2)) return;
  ASSERT_EQ(bind_type_2(false), IBV_WC_SUCCESS);
  ASSERT_EQ(invalidate_locally(), IBV_WC_SUCCESS);
  EXPECT_EQ(bind_type_2(), on(Device::rxe) ? IBV_WC_WR_FLUSH_ERR : IBV_WC_MW_BIND_ERR);
}

TEST_F(Windows, ABoundWindowHoldsItsRegionAndItsQp) {
  if (!make_window(IBV_MW_TYPE_2)) return;
  ASSERT_EQ(bind_type_2(), IBV_WC_SUCCESS);
  EXPECT_EQ(ibv_dereg_mr(server.mr), on(Device::rxe) ? EINVAL : EBUSY);
  EXPECT_EQ(ibv_destroy_qp(server.qp), EBUSY);
}

TEST_F(Windows, OnlyHardwareConfinesThePeerToTheWindow) {
  if (!make_window(IBV_MW_TYPE_2)) return;
  ASSERT_EQ(bind_type_2(), IBV_WC_SUCCESS);
  EXPECT_EQ(write(512), on(Device::rxe) ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Windows, Type1IsRevokedByAnEmptyBind) {
  if (!make_window(IBV_MW_TYPE_1)) return;
  ASSERT_EQ(bind_type_1(range()), IBV_WC_SUCCESS);
  key = window->rkey;
  EXPECT_EQ(write(), IBV_WC_SUCCESS);
  ASSERT_EQ(bind_type_1({.mr = server.mr}), IBV_WC_SUCCESS);
  EXPECT_NE(window->rkey, key);
  EXPECT_EQ(write(), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Windows, ARegionsOwnKeyCannotBeInvalidated) {
  connect();
  ibv_mr* second =
      ibv_reg_mr(server.pd, &server.buffer[64], 64, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  key = second->rkey;
  EXPECT_EQ(invalidate_remotely().status, IBV_WC_REM_INV_REQ_ERR);
  if (!on(Device::siw)) {
    EXPECT_TRUE(server.reaches(IBV_QPS_ERR));
  }
  EXPECT_EQ(ibv_dereg_mr(second), 0);
}

}  // namespace
}  // namespace verbstorm::contract
