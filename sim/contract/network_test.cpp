#include "sim/contract/peer.hpp"

namespace verbstorm::contract {
namespace {

using namespace std::chrono_literals;

class Links : public Pair {
 protected:
  Links() : Pair(NetworkShape{}) {}

  // Packets are then sent again after 17 ms, and not 537.
  void connect_impatiently() {
    const auto hurry = [](rdma_cm_id* id) {
      std::uint8_t exponent = 12;
      rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &exponent, sizeof exponent);
    };
    request();
    hurry(client.id);
    hurry(server.id);
    accept();
  }

  void expect_a_send_to_arrive() {
    ASSERT_EQ(server.receive(1), 0);
    ASSERT_EQ(client.send(2), 0);
    EXPECT_EQ(server.completion().status, IBV_WC_SUCCESS);
    EXPECT_EQ(client.completion().status, IBV_WC_SUCCESS);
  }

  // What was sent meanwhile arrives after `mend`, unless the retries have run out.
  void expect_to_be_cut_off_until(const std::function<void()>& mend, int error_with_source = 0) {
    ASSERT_EQ(server.receive(1), 0);
    ASSERT_EQ(client.send(2), 0);
    if (!on(Device::rxe)) {
      EXPECT_EQ(client.completion().status, on(Device::siw) ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR);
    }
    EXPECT_FALSE(server.poll());
    EXPECT_FALSE(client.poll());
    EXPECT_FALSE(client.has_event());

    rdma_cm_id* connected = client.id;
    EXPECT_EQ(start_resolving(100, false), ENETUNREACH);
    client.destroy_id();
    ASSERT_EQ(start_resolving(100), error_with_source);
    if (error_with_source == 0) {
      EXPECT_EQ(client.expect(RDMA_CM_EVENT_ADDR_ERROR).event.status, -ETIMEDOUT);
    }
    rdma_destroy_id(std::exchange(client.id, connected));

    mend();
    if (!on(Device::strict)) {
      EXPECT_EQ(server.completion().status, IBV_WC_SUCCESS);
    }
  }
};

TEST_F(Links, NoNeighbourAnswers) {
  network().set_loss(client_end, 100);
  const auto start = std::chrono::steady_clock::now();
  ASSERT_EQ(start_resolving(300), 0);
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_ADDR_ERROR).event.status, -ETIMEDOUT);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 250ms);
  EXPECT_EQ(client.id->verbs, nullptr);
}

TEST_F(Links, AllPacketsLost) {
  connect_impatiently();
  network().set_loss(client_end, 100);
  client.fill("payload!");
  ASSERT_EQ(client.post(client.request(IBV_WR_RDMA_WRITE, 1, 8, &server)), 0);
  if (on(Device::rxe)) {
    EXPECT_FALSE(client.poll(500ms));  // Eight tries would be over in a quarter of that.
  } else {
    EXPECT_EQ(client.completion().status, on(Device::siw) ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR);
  }
  EXPECT_FALSE(client.has_event());
  EXPECT_EQ(server.buffer[0], 0);
  if (on(Device::strict)) return;

  if (on(Device::siw)) client.fill("too late");
  network().set_loss(client_end, 0);
  ASSERT_EQ(server.receive(2, 8, 64), 0);
  ASSERT_EQ(client.send(3), 0);
  EXPECT_EQ(server.completion().status, IBV_WC_SUCCESS);
  EXPECT_EQ(server.text(8), "payload!");
}

TEST_F(Links, WhenOnlyAcksAreLostASendArrivesOnce) {
  connect();
  network().set_loss(server_end, 100);
  for (const unsigned wr_id : {1U, 2U}) ASSERT_EQ(server.receive(wr_id), 0);
  ASSERT_EQ(client.send(3), 0);
  EXPECT_EQ(server.completion().wr_id, 1U);
  if (!on(Device::siw)) {
    EXPECT_FALSE(client.poll());
  }
  network().set_loss(server_end, 0);
  EXPECT_EQ(client.completion().status, IBV_WC_SUCCESS);
  EXPECT_FALSE(server.poll());
}

TEST_F(Links, SomeLossDelaysButKeepsOrder) {
  connect_impatiently();
  network().set_loss(client_end, 10);
  for (unsigned wr_id = 1; wr_id <= 15; ++wr_id) ASSERT_EQ(server.receive(wr_id), 0);
  for (unsigned length = 1; length <= 15; ++length) ASSERT_EQ(client.send(length, length), 0);
  for (unsigned length = 1; length <= 15; ++length) EXPECT_EQ(server.completion().byte_len, length);
  network().set_loss(client_end, 0);
}

TEST_F(Links, LinkDown) {
  connect_impatiently();
  network().set_link(client_end, false);
  EXPECT_TRUE(client.gets_async(IBV_EVENT_PORT_ERR));
  ibv_port_attr attributes{};
  ASSERT_EQ(ibv_query_port(client.context, 1, &attributes), 0);
  EXPECT_EQ(attributes.state, IBV_PORT_DOWN);
  expect_to_be_cut_off_until([&] { network().set_link(client_end, true); }, by_device(0, 0, ENETUNREACH));
  EXPECT_TRUE(client.gets_async(IBV_EVENT_PORT_ACTIVE));
}

TEST_F(Links, NoRoute) {
  connect_impatiently();
  network().set_route(client_end, false);
  expect_to_be_cut_off_until([&] { network().set_route(client_end, true); });
}

using Removal = Links;

TEST_F(Removal, EveryIdOnTheDeviceIsTold) {
  connect();
  ASSERT_EQ(server.receive(1), 0);
  network().remove_device(server_end, Network::Removal::soft);
  rdma_cm_id* first = server.expect(RDMA_CM_EVENT_DEVICE_REMOVAL).event.id;
  rdma_cm_id* second = server.expect(RDMA_CM_EVENT_DEVICE_REMOVAL).event.id;
  EXPECT_EQ(std::minmax(first, second), std::minmax(server.id, server.listener));
  client.expect(RDMA_CM_EVENT_DISCONNECTED);
  if (on(Device::siw)) {
    EXPECT_EQ(server.completion().status, IBV_WC_WR_FLUSH_ERR);
  } else {
    EXPECT_FALSE(server.poll());
    ASSERT_EQ(client.send(2), 0);
    EXPECT_EQ(server.completion().status, IBV_WC_SUCCESS);
  }
  EXPECT_EQ(error_of(rdma_disconnect(server.id)), ENXIO);
}

TEST_F(Removal, TheDeviceReturnsOnlyOnceTheProgramHasLetGo) {
  connect();
  network().remove_device(client_end, Network::Removal::soft);
  client.expect(RDMA_CM_EVENT_DEVICE_REMOVAL);
  auto adding = std::async(std::launch::async, [&] { network().add_device(client_end); });
  EXPECT_TRUE(is_blocked(adding));
  client.release();
  adding.get();
  server.release();
  connect();
  expect_a_send_to_arrive();
}

TEST_F(Removal, ALocalAddressWithNoDevice) {
  network().remove_device(client_end, Network::Removal::soft);
  ASSERT_EQ(start_resolving(20'000, false), 0);
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_ADDR_ERROR).event.status, -ENODEV);
}

TEST_F(Removal, AWildcardListenerHearsNothingAndServesTheNewDevice) {
  listen("0.0.0.0");
  network().remove_device(server_end, Network::Removal::soft);
  ASSERT_EQ(rdma_create_id(server.channel, &server.id, nullptr, RDMA_PS_TCP), 0);
  EXPECT_EQ(error_of(rdma_bind_addr(server.id, SocketAddress(network().address(server_end)).get())), ENODEV);
  server.destroy_id();
  network().add_device(server_end);
  EXPECT_FALSE(server.has_event());
  connect();
  expect_a_send_to_arrive();
}

TEST_F(Removal, HardwareIsGoneAtOnce) {
  if (!on(Device::strict)) GTEST_SKIP() << "a soft device cannot be taken from a program";
  connect_impatiently();
  ASSERT_EQ(client.receive(1), 0);
  network().remove_device(client_end, Network::Removal::hardware);
  client.expect(RDMA_CM_EVENT_DEVICE_REMOVAL);
  EXPECT_TRUE(client.gets_async(IBV_EVENT_DEVICE_FATAL));
  ibv_async_event event{};
  EXPECT_EQ(error_of(ibv_get_async_event(client.context, &event)), EIO);
  ibv_cq* cq = nullptr;
  void* user = nullptr;
  EXPECT_EQ(error_of(ibv_get_cq_event(client.cq_channel, &cq, &user)), EIO);
  EXPECT_FALSE(client.poll());
  EXPECT_EQ(client.send(2), EIO);
  EXPECT_EQ(client.move_to_error(), EIO);
  EXPECT_EQ(ibv_alloc_pd(client.context), nullptr);
  EXPECT_EQ(ibv_dereg_mr(std::exchange(client.mr, nullptr)), EIO);

  ASSERT_EQ(server.send(3), 0);
  EXPECT_EQ(server.completion().status, IBV_WC_RETRY_EXC_ERR);
  EXPECT_FALSE(server.has_event());
  network().add_device(client_end);
  client.release();
  server.release();
  connect();
  expect_a_send_to_arrive();
}

}  // namespace
}  // namespace verbstorm::contract
