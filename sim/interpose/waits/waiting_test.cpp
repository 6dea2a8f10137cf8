// Descriptors, events and completions agree with one another, however the program waits.

#include <sys/epoll.h>
#include <sys/select.h>

#include "sim/interpose/test_rig.hpp"

namespace verbstorm::interpose {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

enum class Way : std::uint8_t { poll, select, epoll, edge, one_shot };
constexpr std::array way_names{"Poll", "Select", "Epoll", "EdgeTriggered", "OneShot"};

class Waiting : public Rig, public testing::WithParamInterface<Way> {
 protected:
  // Waits once, and leaves the descriptor non-blocking: a get then finds what woke the wait, or fails.
  static void wake_once(int descriptor) {
    ::fcntl(descriptor, F_SETFL, O_NONBLOCK);
    if (GetParam() == Way::poll) {
      ASSERT_TRUE(readable(descriptor));
      return;
    }
    if (GetParam() == Way::select) {
      fd_set set{};
      FD_SET(descriptor, &set);
      timeval limit{patience_ms / 1000, 0};
      ASSERT_EQ(::select(descriptor + 1, &set, nullptr, nullptr, &limit), 1);
      return;
    }
    const int epoll = ::epoll_create1(0);
    const std::uint32_t mode = GetParam() == Way::edge       ? EPOLLET
                               : GetParam() == Way::one_shot ? EPOLLONESHOT
                                                             : EPOLLIN;
    std::array<epoll_event, 2> events{{{.events = EPOLLIN | mode, .data = {.u64 = 7}}}};
    ::epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, events.data());
    EXPECT_EQ(::epoll_wait(epoll, events.data(), 2, patience_ms), 1);
    ::close(epoll);
  }
};

TEST_P(Waiting, ADelayedCmEventWakesNobodyEarly) {
  arm("at=ADDR_RESOLVED,delay=50ms");
  ASSERT_EQ(resolve_address(), 0);
  wake_once(client.channel->fd);
  rdma_cm_event* event = nullptr;
  ASSERT_EQ(rdma_get_cm_event(client.channel, &event), 0);
  rdma_ack_cm_event(event);
  EXPECT_FALSE(readable(client.channel->fd, 0s));
}

TEST_P(Waiting, ACqEventComesOnceAndWithItsCompletion) {
  connect();
  arm("at=send_completion,delay=50ms");
  post_receives(server, 101, 1);
  ASSERT_EQ(ibv_req_notify_cq(client.cq, 0), 0);
  post_sends(client, "s");
  wake_once(client.notices->fd);
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  ASSERT_EQ(ibv_get_cq_event(client.notices, &cq, &context), 0);
  ibv_ack_cq_events(cq, 1);
  ibv_wc completion{};
  EXPECT_EQ(ibv_poll_cq(cq, 1, &completion), 1);
  EXPECT_FALSE(readable(client.notices->fd, quiet_time));
}

INSTANTIATE_TEST_SUITE_P(By, Waiting,
                         testing::Values(Way::poll, Way::select, Way::epoll, Way::edge, Way::one_shot),
                         [](const auto& each) { return way_names.at(static_cast<std::size_t>(each.param)); });

using Order = Rig;

TEST_F(Order, ACqThatWasNotArmedGetsNoEvent) {
  connect();
  arm("at=send_completion,delay=20ms");
  post_receives(server, 101, 1);
  post_sends(client, "s");
  EXPECT_EQ(completions(client, 1).size(), 1U);
  EXPECT_FALSE(readable(client.notices->fd, 0s));
}

TEST_F(Order, AHeldCompletionWakesACqThatIsArmedForSolicitedOnes) {
  connect();
  arm("at=receive_completion,hold=ibv_query_qp,limit=60s");
  post_receives(server, 101, 1);
  post_sends(client, "s");
  while (pipeline->times_fired() == 0) EXPECT_THAT(completions(server, 0), IsEmpty());
  ASSERT_EQ(ibv_req_notify_cq(server.cq, 1), 0);
  state_of(client);
  EXPECT_TRUE(readable(server.notices->fd, 0s));
}

TEST_F(Order, OneShotWakesOneOfSeveralWaiters) {
  arm("at=ADDR_RESOLVED,nth=2,drop=true");  // It makes the pipeline look at the first.
  never_fire = 1;
  const int epoll = ::epoll_create1(0);
  epoll_event wanted{.events = EPOLLIN | EPOLLONESHOT};
  ::epoll_ctl(epoll, EPOLL_CTL_ADD, client.channel->fd, &wanted);
  std::atomic<int> woken = 0;
  {
    const auto wait = [&](const std::stop_token& stop) {
      for (epoll_event got{}; !stop.stop_requested();) woken += std::max(::epoll_wait(epoll, &got, 1, 20), 0);
    };
    const std::array waiters{std::jthread(wait), std::jthread(wait), std::jthread(wait)};
    ASSERT_EQ(resolve_address(), 0);
    while (woken == 0) std::this_thread::yield();
    std::this_thread::sleep_for(quiet_time);
  }
  EXPECT_EQ(woken, 1);
  ::close(epoll);
}

TEST_F(Order, TheConnectingSideReceivesNothingBeforeItsEstablished) {
  if (iwarp) GTEST_SKIP() << "on iWARP the connecting side sends first";
  arm("at=ESTABLISHED,hold=ibv_query_qp,limit=60s");
  request();
  post_receives(client, 101, 1);
  accept();
  while (pipeline->times_fired() == 0) EXPECT_TRUE(stays_quiet(client));
  expect(server, RDMA_CM_EVENT_ESTABLISHED);
  ASSERT_EQ(ibv_req_notify_cq(client.cq, 0), 0);
  post_sends(server, "s");
  completions(server, 1);
  EXPECT_FALSE(readable(client.notices->fd, quiet_time));
  EXPECT_THAT(completions(client, 0), IsEmpty());
  state_of(server);
  expect(client, RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_TRUE(readable(client.notices->fd, 0s));
  EXPECT_THAT(completions(client, 1), ElementsAre(Pair(101, IBV_WC_SUCCESS)));
}

TEST_F(Order, ThePeersLastMessageIsThereByItsDisconnect) {
  connect();
  arm("at=receive_completion,delay=60s");
  post_receives(server, 101, 1);
  post_sends(client, "s");
  completions(client, 1);
  while (pipeline->times_fired() == 0) EXPECT_THAT(completions(server, 0), IsEmpty());
  rdma_disconnect(client.id);
  expect(server, RDMA_CM_EVENT_DISCONNECTED);
  ibv_wc completion{};
  EXPECT_EQ(ibv_poll_cq(server.cq, 1, &completion), 1);
}

TEST_F(Order, AGetFailsOnlyAsTheKernelCouldMakeIt) {
  arm("at=rdma_get_cm_event,fail=EINTR");
  arm("at=rdma_get_cm_event,fail=ENOMEM");
  never_fire = 1;
  ::fcntl(client.channel->fd, F_SETFL, O_NONBLOCK);
  rdma_cm_event* event = nullptr;
  EXPECT_EQ(rdma_get_cm_event(client.channel, &event), -1);
  EXPECT_EQ(errno, EAGAIN);
  ::fcntl(client.channel->fd, F_SETFL, 0);
  EXPECT_EQ(rdma_get_cm_event(client.channel, &event), -1);
  EXPECT_EQ(errno, ENOMEM) << "no handler lacks SA_RESTART";
}

}  // namespace
}  // namespace verbstorm::interpose
