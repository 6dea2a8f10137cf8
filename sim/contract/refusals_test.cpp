// What rdma-core and the kernel refuse, and what a call leaves behind when it fails.

#include "sim/contract/peer.hpp"

namespace verbstorm::contract {
namespace {

using Refusals = Pair;

TEST_F(Refusals, AQpCannotGoFromResetToErrorExceptOnIwarp) {
  resolve();
  client.make_resources(client.id->verbs, {});
  ibv_qp_init_attr attributes = client.qp_attributes({}, IBV_QPT_RC);
  client.qp = ibv_create_qp(client.pd, &attributes);
  EXPECT_EQ(client.move_to_error(), by_device(EINVAL, EINVAL, 0));
}

TEST_F(Refusals, AZeroedSourceAddressIsNotTheSameAsNone) {
  ASSERT_EQ(rdma_create_id(client.channel, &client.id, nullptr, RDMA_PS_TCP), 0);
  sockaddr_storage zeroed{};
  SocketAddress target(network().address(server_end), port);
  EXPECT_EQ(
      error_of(rdma_resolve_addr(client.id, reinterpret_cast<sockaddr*>(&zeroed), target.get(), 20'000)),
      EINVAL);
}

TEST_F(Refusals, AConnectNeedsAQpOrParameters) {
  listen();
  resolve();
  EXPECT_EQ(error_of(rdma_connect(client.id, nullptr)), EINVAL);
}

TEST_F(Refusals, AReadCannotBeInline) {
  connect();
  ibv_send_wr read = client.request(IBV_WR_RDMA_READ, 1, 8, &server);
  read.send_flags |= IBV_SEND_INLINE;
  ASSERT_EQ(client.post(read) != 0, on(Device::siw));
  if (on(Device::siw)) return;
  EXPECT_EQ(client.completion().status, IBV_WC_LOC_PROT_ERR);
}

TEST_F(Refusals, TheLibraryFreesItsSendCqOnlyWithItsReceiveCq) {
  resolve();
  client.make_resources(client.id->verbs, {});
  ibv_qp_init_attr attributes = client.qp_attributes({}, IBV_QPT_RC);
  attributes.send_cq = nullptr;
  ASSERT_EQ(rdma_create_qp(client.id, client.pd, &attributes), 0);
  rdma_destroy_qp(client.id);
  ASSERT_NE(client.id->send_cq, nullptr);
  EXPECT_EQ(ibv_destroy_cq(client.id->send_cq), 0);
  EXPECT_EQ(ibv_destroy_comp_channel(client.id->send_cq_channel), 0);
}

TEST_F(Refusals, TheGidTableAnswersOnlyForItsPortAndIndices) {
  resolve();
  ibv_gid_entry entry{};
  ibv_gid gid{};
  ASSERT_EQ(ibv_query_gid_ex(client.id->verbs, 1, 0, &entry, 0), 0);
  ASSERT_EQ(ibv_query_gid(client.id->verbs, 1, 0, &gid), 0);
  EXPECT_EQ(entry.gid.global.interface_id, gid.global.interface_id);
  EXPECT_EQ(entry.gid_type, on(Device::siw) ? IBV_GID_TYPE_IB : IBV_GID_TYPE_ROCE_V2);
  EXPECT_EQ(ibv_query_gid_ex(client.id->verbs, 2, 0, &entry, 0), EINVAL);
  EXPECT_EQ(ibv_query_gid_ex(client.id->verbs, 1, 100'000, &entry, 0), EINVAL);
  std::array<ibv_gid_entry, 16> table{};
  EXPECT_GT(ibv_query_gid_table(client.id->verbs, table.data(), table.size(), 0), 0);
}

// It has a ctest test to itself, on RoCE. Without the MRA, the request would run out of retries after 77 s.
using Patience = Pair;

TEST_F(Patience, TheCmWaitsForAServerThatHasTheRequest) {
  request();
  EXPECT_FALSE(client.has_event(std::chrono::seconds(85)));
  accept();
}

}  // namespace
}  // namespace verbstorm::contract
