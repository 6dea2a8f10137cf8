#include <fcntl.h>

#include "sim/contract/peer.hpp"

namespace verbstorm::contract {
namespace {

using Connection = Pair;

const std::string greeting = "twenty-four bytes of it.";

std::string padded(std::size_t size) {
  return greeting + std::string((on(Device::siw) ? greeting.size() : size) - greeting.size(), '\0');
}

TEST_F(Connection, PrivateDataIsPaddedExceptOnIwarp) {
  parameters.private_data = greeting.data();
  parameters.private_data_len = 24;
  EXPECT_EQ(request().data, padded(56));
  EXPECT_EQ(accept().data, padded(196));
}

TEST_F(Connection, TooMuchPrivateDataIsRefusedExceptOnIwarp) {
  listen();
  resolve();
  ASSERT_EQ(client.make_qp(), 0);
  const std::string data(57, 'x');
  parameters.private_data = data.data();
  parameters.private_data_len = 57;
  ASSERT_EQ(error_of(rdma_connect(client.id, &parameters)), by_device(EINVAL, EINVAL, 0));
  if (on(Device::siw)) {
    EXPECT_EQ(server.expect(RDMA_CM_EVENT_CONNECT_REQUEST).data, data);
    accept();
  }
}

TEST_F(Connection, RequestNamesItsListenerAndBothAddresses) {
  const rdma_cm_event event = request().event;
  EXPECT_EQ(event.listen_id, server.listener);
  EXPECT_EQ(server.id->context, &server);
  EXPECT_EQ(server.id->channel, server.channel);
  EXPECT_EQ(ibv_get_device_name(server.id->verbs->device), network().device(server_end));
  EXPECT_EQ(ibv_get_device_name(client.id->verbs->device), network().device(client_end));
  EXPECT_EQ(server.id->verbs->device->transport_type == IBV_TRANSPORT_IWARP, on(Device::siw));
  EXPECT_EQ(be16toh(rdma_get_src_port(server.id)), port);
  EXPECT_EQ(server.id->route.addr.dst_sin.sin_addr.s_addr, client.id->route.addr.src_sin.sin_addr.s_addr);
  accept();
}

TEST_F(Connection, TheLoopbackAddressGetsSomeDevice) {
  ASSERT_EQ(rdma_create_id(client.channel, &client.id, nullptr, RDMA_PS_TCP), 0);
  ASSERT_EQ(rdma_resolve_addr(client.id, nullptr, SocketAddress("127.0.0.1", port).get(), 20'000), 0);
  client.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  EXPECT_NE(client.id->verbs, nullptr);
}

TEST_F(Connection, NobodyListens) {
  resolve();
  ASSERT_EQ(client.make_qp(), 0);
  ASSERT_EQ(error_of(rdma_connect(client.id, &parameters)), by_device(0, 0, ECONNREFUSED));
  if (on(Device::siw)) {
    EXPECT_FALSE(client.has_event());
  } else {
    EXPECT_EQ(client.expect(RDMA_CM_EVENT_REJECTED).event.status, 8);
    EXPECT_EQ(client.state(), IBV_QPS_ERR);
  }
}

TEST_F(Connection, ServerRejects) {
  request();
  ASSERT_EQ(rdma_reject(server.id, greeting.data(), 24), 0);
  const CmEvent rejected = client.expect(RDMA_CM_EVENT_REJECTED);
  EXPECT_EQ(rejected.event.status, by_device(28, 28, -ECONNRESET));
  EXPECT_EQ(rejected.data, padded(148));
  EXPECT_EQ(client.state(), IBV_QPS_ERR);
}

TEST_F(Connection, ServerDestroysTheRequest) {
  request();
  server.destroy_id();
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_REJECTED).event.status, by_device(28, 28, -ECONNRESET));
}

TEST_F(Connection, ListenerTakesItsUnfetchedRequestsWithIt) {
  listen();
  resolve();
  ASSERT_EQ(client.make_qp(), 0);
  ASSERT_EQ(rdma_connect(client.id, &parameters), 0);
  ASSERT_TRUE(server.has_event(patience));
  server.release();
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_REJECTED).event.status, by_device(28, 28, -ECONNRESET));
  EXPECT_FALSE(server.has_event());
}

TEST_F(Connection, ClientGivesUpBeforeTheAccept) {
  const auto start = std::chrono::steady_clock::now();
  request();
  client.release();
  if (on(Device::siw)) {
    EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::seconds(9));
  }
  EXPECT_FALSE(server.has_event(std::chrono::seconds(3)));
  if (on(Device::siw)) {
    ASSERT_EQ(server.make_qp(), 0);
    EXPECT_EQ(error_of(rdma_accept(server.id, &parameters)), ECONNRESET);
  } else {
    EXPECT_EQ(server.make_qp(), EINVAL);
  }
}

TEST_F(Connection, IwarpCannotDestroyAConnectingQpBeforeTheAnswer) {
  request();
  auto destroying = std::async(std::launch::async, [&] { client.destroy_qp(); });
  if (on(Device::siw)) {
    EXPECT_TRUE(is_blocked(destroying));
  } else {
    EXPECT_EQ(destroying.wait_for(patience), std::future_status::ready);
  }
  server.destroy_id();
  destroying.get();
  client.expect(RDMA_CM_EVENT_REJECTED);
}

TEST_F(Connection, ClientDisconnects) {
  connect();
  ASSERT_EQ(client.receive(1), 0);
  ASSERT_EQ(server.receive(2), 0);
  ASSERT_EQ(rdma_disconnect(client.id), 0);
  EXPECT_EQ(client.completion().status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(server.expect(RDMA_CM_EVENT_DISCONNECTED).event.status, 0);
  if (!on(Device::siw)) {
    EXPECT_FALSE(client.has_event());
    EXPECT_EQ(server.state(), IBV_QPS_RTS);
    ASSERT_EQ(rdma_disconnect(server.id), 0);
  }
  EXPECT_EQ(server.completion().status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_DISCONNECTED).event.status, 0);
  if (on(Device::siw)) {
    EXPECT_FALSE(client.has_event(std::chrono::seconds(1)));
    EXPECT_FALSE(server.has_event());
  } else {
    client.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
    server.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  }
  EXPECT_EQ(error_of(rdma_disconnect(client.id)), 0);
}

TEST_F(Connection, DisconnectBeforeConnectingIsRefused) {
  resolve();
  EXPECT_EQ(error_of(rdma_disconnect(client.id)), EINVAL);
}

TEST_F(Connection, PeerDestroysItsQpAndId) {
  connect();
  ASSERT_EQ(server.receive(1), 0);
  client.release();
  server.expect(RDMA_CM_EVENT_DISCONNECTED);
  if (on(Device::siw)) {
    EXPECT_EQ(server.completion().status, IBV_WC_WR_FLUSH_ERR);
  } else {
    EXPECT_FALSE(server.poll());
    EXPECT_EQ(server.state(), IBV_QPS_RTS);
  }
}

TEST_F(Connection, DestroyWaitsForTheAck) {
  ASSERT_EQ(start_resolving(), 0);
  rdma_cm_event* event = nullptr;
  ASSERT_EQ(rdma_get_cm_event(client.channel, &event), 0);
  auto destroying = std::async(std::launch::async, [&] { client.destroy_id(); });
  EXPECT_TRUE(is_blocked(destroying));
  rdma_ack_cm_event(event);
}

TEST_F(Connection, AnUnackedRequestHoldsUpTheListenerAndNotTheChild) {
  listen();
  resolve();
  ASSERT_EQ(client.make_qp(), 0);
  ASSERT_EQ(rdma_connect(client.id, &parameters), 0);
  rdma_cm_event* event = nullptr;
  ASSERT_EQ(rdma_get_cm_event(server.channel, &event), 0);
  EXPECT_EQ(rdma_destroy_id(event->id), 0);
  auto destroying = std::async(std::launch::async, [&] { server.release(); });
  EXPECT_TRUE(is_blocked(destroying));
  rdma_ack_cm_event(event);
}

TEST_F(Connection, DestroyDropsEventsThatWereNotFetched) {
  ASSERT_EQ(fcntl(client.channel->fd, F_SETFL, O_NONBLOCK), 0);
  ASSERT_EQ(start_resolving(), 0);
  ASSERT_TRUE(client.has_event(patience));
  client.destroy_id();
  EXPECT_FALSE(client.has_event());
  rdma_cm_event* event = nullptr;
  EXPECT_EQ(error_of(rdma_get_cm_event(client.channel, &event)), EAGAIN);
}

TEST_F(Connection, MigrationTakesQueuedEventsAlong) {
  ASSERT_EQ(start_resolving(), 0);
  ASSERT_TRUE(client.has_event(patience));
  ASSERT_EQ(rdma_migrate_id(client.id, server.channel), 0);
  EXPECT_FALSE(client.has_event());
  EXPECT_EQ(server.expect(RDMA_CM_EVENT_ADDR_RESOLVED).event.id, client.id);
}

TEST_F(Connection, BindNeedsALocalAddressAndAFreePort) {
  listen();
  ASSERT_EQ(rdma_create_id(client.channel, &client.id, nullptr, RDMA_PS_TCP), 0);
  EXPECT_EQ(error_of(rdma_bind_addr(client.id, SocketAddress("192.0.2.1").get())), EADDRNOTAVAIL);
  EXPECT_EQ(error_of(rdma_bind_addr(client.id, SocketAddress("0.0.0.0", port).get())), EADDRNOTAVAIL);
  EXPECT_EQ(error_of(rdma_bind_addr(client.id, SocketAddress(network().address(server_end), port).get())),
            EADDRINUSE);
  EXPECT_EQ(error_of(rdma_bind_addr(client.id, SocketAddress("0.0.0.0").get())), 0);
  EXPECT_NE(rdma_get_src_port(client.id), 0);
}

TEST_F(Connection, WildcardListenerHasNoDeviceButItsChildrenDo) {
  listen("0.0.0.0");
  EXPECT_EQ(server.listener->verbs, nullptr);
  connect();
  EXPECT_EQ(ibv_get_device_name(server.id->verbs->device), network().device(server_end));
}

TEST_F(Connection, SynchronousIdsWaitInsideTheirCalls) {
  SocketAddress address(network().address(server_end), port);
  SocketAddress source(network().address(client_end));
  ASSERT_EQ(rdma_create_id(nullptr, &server.listener, nullptr, RDMA_PS_TCP), 0);
  ASSERT_EQ(rdma_bind_addr(server.listener, address.get()), 0);
  ASSERT_EQ(rdma_listen(server.listener, 1), 0);
  ASSERT_EQ(rdma_create_id(nullptr, &client.id, nullptr, RDMA_PS_TCP), 0);
  ASSERT_EQ(rdma_resolve_addr(client.id, source.get(), address.get(), 20'000), 0);
  EXPECT_EQ(client.id->event->event, RDMA_CM_EVENT_ADDR_RESOLVED);
  ASSERT_EQ(rdma_resolve_route(client.id, 20'000), 0);

  ibv_qp_init_attr attributes{.cap = {4, 4, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  ASSERT_EQ(rdma_create_qp(client.id, nullptr, &attributes), 0);
  EXPECT_EQ(client.id->qp->pd, client.id->pd);
  EXPECT_EQ(client.id->qp->send_cq, client.id->send_cq);
  EXPECT_NE(client.id->recv_cq_channel, nullptr);
  auto connecting = std::async(std::launch::async, [&] { return rdma_connect(client.id, nullptr); });
  ASSERT_EQ(rdma_get_request(server.listener, &server.id), 0);
  ASSERT_EQ(server.make_qp(), 0);
  EXPECT_EQ(rdma_accept(server.id, nullptr), 0);
  EXPECT_EQ(connecting.get(), 0);
  EXPECT_EQ(client.id->event->event, RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(server.id->event->event, RDMA_CM_EVENT_ESTABLISHED);
}

class Ipv6 : public Pair {
 protected:
  Ipv6() : Pair(NetworkShape{.ipv6 = true}) {}
};

TEST_F(Ipv6, ConnectsAndCarriesData) {
  connect();
  EXPECT_EQ(rdma_get_peer_addr(server.id)->sa_family, AF_INET6);
  ASSERT_EQ(server.receive(1), 0);
  ASSERT_EQ(client.send(2), 0);
  EXPECT_EQ(server.completion().status, IBV_WC_SUCCESS);
}

}  // namespace
}  // namespace verbstorm::contract
