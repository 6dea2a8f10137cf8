#include <sys/epoll.h>
#include <sys/select.h>

#include <future>

#include "sim/faults/names.hpp"
#include "sim/interpose/test_rig.hpp"

namespace verbstorm::interpose {
namespace {

using CmFaults = Rig;

TEST_F(CmFaults, AFailedResolutionBlocksTheNextStepAndCanBeRetried) {
  arm("at=ADDR_RESOLVED,nth=1..2,become=ADDR_ERROR,status=-EHOSTUNREACH");
  arm("at=ROUTE_RESOLVED,become=ROUTE_ERROR");
  for (int attempt = 0; attempt < 2; ++attempt) {
    ASSERT_EQ(resolve_address(), 0);
    EXPECT_EQ(expect(client, RDMA_CM_EVENT_ADDR_ERROR).status, -EHOSTUNREACH);
    EXPECT_EQ(client.id->verbs, nullptr);
  }
  ASSERT_EQ(resolve_address(), 0);
  expect(client, RDMA_CM_EVENT_ADDR_RESOLVED);
  ASSERT_EQ(rdma_resolve_route(client.id, patience_ms), 0);
  EXPECT_EQ(expect(client, RDMA_CM_EVENT_ROUTE_ERROR).status, -ETIMEDOUT);
  equip(client);
  EXPECT_EQ(rdma_connect(client.id, nullptr), -1);
  EXPECT_EQ(errno, EINVAL);
  journal.result.findings.clear();
  ASSERT_EQ(rdma_resolve_route(client.id, patience_ms), 0);
  expect(client, RDMA_CM_EVENT_ROUTE_RESOLVED);
  ASSERT_EQ(rdma_connect(client.id, nullptr), 0);
  accept();
  expect(client, RDMA_CM_EVENT_ESTABLISHED);
}

class FailedConnects : public Rig, public testing::WithParamInterface<rdma_cm_event_type> {};

TEST_P(FailedConnects, LeaveNoLivePeer) {
  arm("at=ESTABLISHED,become=" + std::string(faults::name(GetParam())));
  request();
  post_receives(client, 101, 1);
  accept();
  expect(client, GetParam());
  expect(server, RDMA_CM_EVENT_ESTABLISHED);
  expect(server, RDMA_CM_EVENT_DISCONNECTED);
  const bool flushes = iwarp || GetParam() != RDMA_CM_EVENT_UNREACHABLE;
  EXPECT_EQ(completions(client, flushes ? 1 : 0).size(), flushes ? 1U : 0U);
  rdma_disconnect(server.id);
  EXPECT_TRUE(stays_quiet(client)) << "nothing follows the end of a connection";
}

INSTANTIATE_TEST_SUITE_P(Become, FailedConnects,
                         testing::Values(RDMA_CM_EVENT_REJECTED, RDMA_CM_EVENT_UNREACHABLE,
                                         RDMA_CM_EVENT_CONNECT_ERROR),
                         [](const auto& each) { return std::string(faults::name(each.param)); });

TEST_F(CmFaults, AConnectionEndsInTheKernelsOrder) {
  arm("at=ESTABLISHED,become=TIMEWAIT_EXIT");
  request();
  accept();
  expect(client, RDMA_CM_EVENT_ESTABLISHED);
  expect(client, RDMA_CM_EVENT_DISCONNECTED);
  if (!iwarp) expect(client, RDMA_CM_EVENT_TIMEWAIT_EXIT);
  EXPECT_TRUE(stays_quiet(client));
}

TEST_F(CmFaults, TimewaitCanEndRightAfterTheDisconnect) {
  connect();
  arm("at=DISCONNECTED,raise=TIMEWAIT_EXIT");
  never_fire = iwarp ? 1 : 0;
  rdma_disconnect(client.id);
  expect(server, RDMA_CM_EVENT_DISCONNECTED);
  if (!iwarp) expect(server, RDMA_CM_EVENT_TIMEWAIT_EXIT);
  rdma_disconnect(server.id);
  EXPECT_TRUE(stays_quiet(server));
}

TEST_F(CmFaults, AnAddressChangeSwallowsNothing) {
  arm("at=CONNECT_REQUEST,become=ADDR_CHANGE");
  request();
  EXPECT_EQ(expect(server, RDMA_CM_EVENT_ADDR_CHANGE).id, listener);
  accept();
  expect(client, RDMA_CM_EVENT_ESTABLISHED);
}

TEST_F(CmFaults, ARaisedDisconnectReachesBothEndsOnce) {
  arm("at=ibv_post_recv,raise=DISCONNECTED,status=ETIMEDOUT");
  request();
  post_receives(client, 101, 1);  // Not connected yet, so this is no match.
  accept();
  expect(client, RDMA_CM_EVENT_ESTABLISHED);
  expect(server, RDMA_CM_EVENT_ESTABLISHED);
  post_receives(client, 102, 1);
  EXPECT_EQ(expect(client, RDMA_CM_EVENT_DISCONNECTED).status, -ETIMEDOUT);
  expect(server, RDMA_CM_EVENT_DISCONNECTED);
  rdma_disconnect(server.id);
  rdma_disconnect(client.id);
  EXPECT_EQ(completions(client, 2).size(), 2U);
  const auto next = fetch(client, quiet_time);
  EXPECT_TRUE(!next || next->event == RDMA_CM_EVENT_TIMEWAIT_EXIT);
}

TEST_F(CmFaults, RemovalReachesEveryIdOnTheDevice) {
  connect();
  arm("at=ibv_post_recv,raise=DEVICE_REMOVAL");
  post_receives(server, 101, 1);
  EXPECT_EQ(expect(server, RDMA_CM_EVENT_DEVICE_REMOVAL).id, server.id);
  EXPECT_EQ(expect(server, RDMA_CM_EVENT_DEVICE_REMOVAL).id, listener);
  expect(client,
         client.id->verbs == server.id->verbs ? RDMA_CM_EVENT_DEVICE_REMOVAL : RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_EQ(rdma_disconnect(server.id), -1);
  EXPECT_EQ(errno, ENXIO);
  EXPECT_TRUE(stays_quiet(server));
}

TEST_F(CmFaults, AnEventHeldBackKeepsItsPlaceAndItsData) {
  arm("at=CONNECT_REQUEST,delay=50ms");
  request();
  rdma_cm_event* event = nullptr;
  ASSERT_EQ(rdma_get_cm_event(server.channel, &event), 0);  // A blocking get wakes for it.
  EXPECT_GE(environment.injected_delay(), 50ms);
  EXPECT_STREQ(static_cast<const char*>(event->param.conn.private_data), "hello");
  server.id = event->id;
  rdma_ack_cm_event(event);
  equip(server);
  ASSERT_EQ(rdma_accept(server.id, nullptr), 0);
  expect(client, RDMA_CM_EVENT_ESTABLISHED);

  arm("at=ESTABLISHED,hold=ibv_query_qp,limit=60s");
  rdma_disconnect(client.id);
  while (pipeline->times_fired() < 2) EXPECT_TRUE(stays_quiet(server));
  EXPECT_TRUE(stays_quiet(server)) << "DISCONNECTED may not overtake";
  state_of(client);
  expect(server, RDMA_CM_EVENT_ESTABLISHED);
  expect(server, RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(CmFaults, AddedEventsWakeSelectAndEdgeTriggeredEpoll) {
  resolve();
  equip(client);
  const int descriptor = client.channel->fd;
  const int epoll = epoll_create1(0);
  epoll_event wanted{.events = EPOLLIN | EPOLLET, .data = {.u32 = 7}};
  ASSERT_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &wanted), 0);
  arm("at=ibv_query_qp,nth=1..2,raise=ADDR_CHANGE");
  for (int round = 0; round < 2; ++round) {
    epoll_event got{};
    EXPECT_EQ(epoll_wait(epoll, &got, 1, 0), 0);
    state_of(client);
    ASSERT_EQ(epoll_wait(epoll, &got, 1, patience_ms), 1);
    EXPECT_EQ(got.data.u32, 7U);
  }
  ::close(epoll);

  const auto selected = [&] {
    fd_set set{};
    FD_SET(descriptor, &set);
    timeval no_wait{};
    return select(descriptor + 1, &set, nullptr, nullptr, &no_wait) == 1 && FD_ISSET(descriptor, &set);
  };
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(selected());
    expect(client, RDMA_CM_EVENT_ADDR_CHANGE);
  }
  EXPECT_FALSE(selected());
}

TEST_F(CmFaults, ADestroyWaitsForTheAckOfAnEventThatWasMadeUp) {
  resolve();
  equip(client);
  arm("at=ibv_query_qp,nth=1..2,raise=ADDR_CHANGE");
  state_of(client);
  state_of(client);
  rdma_cm_event* event = nullptr;
  ASSERT_EQ(rdma_get_cm_event(client.channel, &event), 0);
  auto destroyed = std::async(std::launch::async, [&] { close(client); });
  EXPECT_EQ(destroyed.wait_for(quiet_time), std::future_status::timeout);
  rdma_ack_cm_event(event);
  destroyed.get();
  EXPECT_FALSE(readable(client.channel->fd, 0s)) << "the second event goes with its id";
}

TEST_F(CmFaults, QueuedEventsFollowAMigratedId) {
  resolve();
  equip(client);
  arm("at=ibv_query_qp,raise=ADDR_CHANGE");
  state_of(client);
  ASSERT_EQ(rdma_migrate_id(client.id, server.channel), 0);
  EXPECT_FALSE(readable(client.channel->fd, 0s));
  EXPECT_EQ(expect(server, RDMA_CM_EVENT_ADDR_CHANGE).id, client.id);
}

TEST_F(CmFaults, ADroppedRequestGoesUnansweredUntilTheListenerGoes) {
  arm("at=CONNECT_REQUEST,drop=true");
  request();
  while (pipeline->times_fired() == 0) EXPECT_TRUE(stays_quiet(server));
  EXPECT_TRUE(stays_quiet(client));
  rdma_destroy_id(std::exchange(listener, nullptr));
  expect(client, RDMA_CM_EVENT_REJECTED);
}

}  // namespace
}  // namespace verbstorm::interpose
