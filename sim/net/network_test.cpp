// Runs in the guest.

#include "sim/net/network.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <future>

#include "sim/core/failure.hpp"
#include "sim/host/kernel_log.hpp"
#include "sim/host/system.hpp"
#include "sim/host/wait.hpp"
#include "sim/net/devices.hpp"

namespace verbstorm::host {
namespace {

using namespace std::chrono_literals;

constexpr Duration generous = 30s;
// How long to watch for what must not happen.
constexpr Duration a_while = 500ms;
constexpr PathEnd client{0, Side::client};
constexpr PathEnd server{0, Side::server};

void must(bool succeeded, const char* what) {
  if (!succeeded) fail_to(what);
}

sockaddr_in6 socket_address(const std::string& address, int port) {
  addrinfo* found = nullptr;
  const addrinfo hints{.ai_flags = AI_NUMERICHOST};
  must(getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) == 0, "read an address");
  sockaddr_in6 result{};
  std::memcpy(&result, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return result;
}

// One end of a connection, in plain rdma-core calls.
class End {
 public:
  ~End() {
    if (region_ != nullptr) rdma_dereg_mr(region_);
    if (id != nullptr && id->qp != nullptr) rdma_destroy_qp(id);
    if (id != nullptr) rdma_destroy_id(id);
    if (listener != nullptr) rdma_destroy_id(listener);
    rdma_destroy_event_channel(channel);
  }

  rdma_cm_event_type next_event() {
    pollfd readable{channel->fd, POLLIN, 0};
    rdma_cm_event* event = nullptr;
    must(poll(&readable, 1, 30'000) == 1 && rdma_get_cm_event(channel, &event) == 0, "get an event");
    const rdma_cm_event_type type = event->event;
    if (type == RDMA_CM_EVENT_CONNECT_REQUEST) id = event->id;
    rdma_ack_cm_event(event);
    return type;
  }

  void expect(rdma_cm_event_type wanted) {
    const rdma_cm_event_type type = next_event();
    if (type != wanted) throw std::runtime_error(std::string("unexpected ") + rdma_event_str(type));
  }

  void make_queue_pair() {
    ibv_qp_init_attr attributes{.cap = {8, 8, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    must(rdma_create_qp(id, nullptr, &attributes) == 0, "create a QP");
    region_ = rdma_reg_msgs(id, &byte_, 1);
    for (int count = 0; count < 4; ++count)
      must(rdma_post_recv(id, nullptr, &byte_, 1, region_) == 0, "receive");
  }

  void send() { must(rdma_post_send(id, nullptr, &byte_, 1, region_, 0) == 0, "send"); }

  bool receives_within(Duration limit) {
    ibv_wc completion{};
    return wait_until(limit, [&] { return ibv_poll_cq(id->recv_cq, 1, &completion) == 1; }) &&
           completion.status == IBV_WC_SUCCESS;
  }

  rdma_event_channel* channel = rdma_create_event_channel();
  rdma_cm_id* listener = nullptr;
  rdma_cm_id* id = nullptr;

 private:
  char byte_ = 0;
  ibv_mr* region_ = nullptr;
};

enum class Source { given, left_open };

int resolve(End& end, Network& network, int path, int port, Source source, int timeout_ms = 60'000) {
  sockaddr_in6 from = socket_address(network.address({path, Side::client}), 0);
  sockaddr_in6 to = socket_address(network.address({path, Side::server}), port);
  must(rdma_create_id(end.channel, &end.id, nullptr, RDMA_PS_TCP) == 0, "create an id");
  return rdma_resolve_addr(end.id, source == Source::given ? reinterpret_cast<sockaddr*>(&from) : nullptr,
                           reinterpret_cast<sockaddr*>(&to), timeout_ms);
}

struct Connection {
  explicit Connection(Network& network, int path = 0, Source source = Source::given) {
    static int port = 7000;  // A new one each time, since TCP keeps a used one for a while.
    sockaddr_in6 address = socket_address(network.address({path, Side::server}), ++port);
    must(rdma_create_id(passive.channel, &passive.listener, nullptr, RDMA_PS_TCP) == 0, "create an id");
    must(rdma_bind_addr(passive.listener, reinterpret_cast<sockaddr*>(&address)) == 0, "bind");
    must(rdma_listen(passive.listener, 1) == 0, "listen");
    must(resolve(active, network, path, port, source) == 0, "resolve the address");
    active.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    must(rdma_resolve_route(active.id, 2000) == 0, "resolve the route");
    active.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
    active.make_queue_pair();
    rdma_conn_param parameters{.retry_count = 7, .rnr_retry_count = 7};
    must(rdma_connect(active.id, &parameters) == 0, "connect");
    passive.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    passive.make_queue_pair();
    must(rdma_accept(passive.id, &parameters) == 0, "accept");
    active.expect(RDMA_CM_EVENT_ESTABLISHED);
    passive.expect(RDMA_CM_EVENT_ESTABLISHED);
  }

  bool carries_a_message(Duration limit = generous) {
    active.send();
    return passive.receives_within(limit);
  }

  End passive;
  End active;
};

std::string device_of(const End& end) {
  return ibv_get_device_name(end.id->verbs->device);
}

ibv_port_state port_state(const End& end) {
  ibv_port_attr attributes{};
  ibv_query_port(end.id->verbs, 1, &attributes);
  return attributes.state;
}

std::string routing_rules() {
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen("ip rule; ip -6 rule", "r"), pclose);
  std::string text(4096, '\0');
  text.resize(fread(text.data(), 1, text.size(), output.get()));
  return text;
}

class NetworkTest : public testing::TestWithParam<std::tuple<std::string, bool>> {
 protected:
  static std::string driver() { return std::get<0>(GetParam()); }
  static bool ipv6() { return std::get<1>(GetParam()); }
  static std::unique_ptr<Network> make(int paths = 1, int links = 1) {
    return make_network(driver(), {paths, links, ipv6()});
  }
  void TearDown() override { EXPECT_FALSE(log_.complaint()); }

 private:
  KernelLog log_;
};

TEST_P(NetworkTest, EachPathRunsBetweenTheDevicesOfItsLink) {
  const auto network = make(3, 2);
  EXPECT_EQ(network->device({2, Side::client}), network->device(client));
  EXPECT_NE(network->device({1, Side::client}), network->device(client));
  for (int path = 0; path < 3; ++path) {
    Connection connection(*network, path, path == 1 ? Source::left_open : Source::given);
    EXPECT_EQ(device_of(connection.active), network->device({path, Side::client}));
    EXPECT_EQ(device_of(connection.passive), network->device({path, Side::server}));
    EXPECT_TRUE(connection.carries_a_message());
  }
}

TEST_P(NetworkTest, BlackHoleStopsOneDirectionUntilHealed) {
  const auto network = make();
  Connection connection(*network);
  ASSERT_TRUE(connection.carries_a_message());
  network->set_loss(server, 100);
  EXPECT_TRUE(connection.carries_a_message());
  connection.passive.send();
  EXPECT_FALSE(connection.active.receives_within(a_while));
  network->set_loss(server, 0);
  EXPECT_TRUE(connection.active.receives_within(generous));
}

TEST_P(NetworkTest, LinkDownCutsOnlyItsOwnPath) {
  const auto network = make(2, 2);
  Connection cut(*network, 0);
  Connection other(*network, 1);
  network->set_link(server, false);
  network->set_link(server, false);
  EXPECT_FALSE(cut.carries_a_message(a_while));
  EXPECT_TRUE(other.carries_a_message());
  EXPECT_TRUE(wait_until(generous, [&] { return port_state(cut.passive) == IBV_PORT_DOWN; }));
  rdma_disconnect(cut.active.id);
  network->set_link(server, true);
  EXPECT_TRUE(Connection(*network).carries_a_message());
}

TEST_P(NetworkTest, WithoutItsRouteAnEndReachesNothing) {
  const auto network = make(2, 1);
  Connection connection(*network);
  network->set_route(client, false);
  network->set_route(client, false);
  EXPECT_FALSE(connection.carries_a_message(a_while));
  EXPECT_TRUE(Connection(*network, 1).carries_a_message());

  End unbound;
  EXPECT_EQ(resolve(unbound, *network, 0, 1, Source::left_open), -1);
  EXPECT_EQ(errno, ENETUNREACH);
  End bound;
  ASSERT_EQ(resolve(bound, *network, 0, 1, Source::given, 100), 0);
  EXPECT_EQ(bound.next_event(), RDMA_CM_EVENT_ADDR_ERROR);
  // On rxe this sends a request that can go nowhere, which must not harm later connections.
  rdma_disconnect(connection.active.id);

  network->set_route(client, true);
  EXPECT_TRUE(Connection(*network).carries_a_message());
}

TEST_P(NetworkTest, RemovedDeviceIsAnnouncedAndComesBack) {
  const auto network = make();
  for (int round = 0; round < 2; ++round) {
    {
      Connection connection(*network);
      network->remove_device(client, Network::Removal::soft);
      pollfd readable{connection.active.channel->fd, POLLIN, 0};
      ASSERT_EQ(poll(&readable, 1, 0), 1);
      EXPECT_EQ(connection.active.next_event(), RDMA_CM_EVENT_DEVICE_REMOVAL);
      EXPECT_TRUE(device_exists(network->device(client)));
    }
    network->add_device(client);
    network->add_device(client);
  }
  EXPECT_TRUE(Connection(*network).carries_a_message());
  EXPECT_THROW(network->remove_device(client, Network::Removal::hardware), CannotRun);
}

TEST_P(NetworkTest, LeavesNothingBehind) {
  const auto state = [] {
    return std::tuple(names_in("/sys/class/net"), names_in("/sys/class/infiniband"), routing_rules());
  };
  const auto before = state();
  {
    const auto network = make(2, 2);
    const auto second = make();
    EXPECT_NE(second->address(client), network->address(client));
    EXPECT_TRUE(Connection(*network).carries_a_message());
    network->remove_device(server, Network::Removal::soft);
  }
  EXPECT_EQ(state(), before);
}

INSTANTIATE_TEST_SUITE_P(Real, NetworkTest, testing::Combine(testing::Values("rxe", "siw"), testing::Bool()),
                         [](const auto& named) {
                           return std::get<0>(named.param) + (std::get<1>(named.param) ? "_ipv6" : "_ipv4");
                         });

TEST(KilledWorker, IsCleanedUpAfterEvenInTheMiddleOfARemoval) {
  make_network("siw", {});  // Removes what earlier tests have left.
  const auto devices = names_in("/sys/class/infiniband");
  const auto die = [] {
    const auto network = make_network("rxe", {2, 2, false});
    const Connection connection(*network);
    network->set_loss(client, 100);
    network->remove_device(client, Network::Removal::soft);
    raise(SIGKILL);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(die(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_NE(names_in("/sys/class/infiniband"), devices);
  EXPECT_TRUE(Connection(*make_network("siw", {})).carries_a_message());
  EXPECT_EQ(names_in("/sys/class/infiniband"), devices);
}

TEST(Loss, ChangingItFailsNoSend) {
  const auto network = make_network("rxe", {});
  const Connection connection(*network);
  auto changes = std::async(std::launch::async, [&] {
    for (const int percent : {0, 0, 100, 0}) network->set_loss(client, percent);
  });
  rdma_cm_id* const id = connection.active.id;
  for (bool done = false; !done;) {
    done = changes.wait_for(0s) == std::future_status::ready;
    ibv_wc completion{};
    ASSERT_EQ(rdma_post_writev(id, nullptr, nullptr, 0, IBV_SEND_SIGNALED, 0, 0), 0);
    ASSERT_TRUE(wait_until(generous, [&] { return ibv_poll_cq(id->send_cq, 1, &completion) == 1; }));
    ASSERT_EQ(completion.status, IBV_WC_SUCCESS);
  }
  changes.get();
}

TEST(Loss, TakesItsShareOfThePacketsInOneDirection) {
  const auto network = make_network("siw", {});
  const auto arrivals = [&](PathEnd to) {
    const Descriptor sender(::socket(AF_INET, SOCK_DGRAM, 0));
    const Descriptor receiver(::socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0));
    const sockaddr_in6 storage = socket_address(network->address(to), 7000);
    const auto* address = reinterpret_cast<const sockaddr*>(&storage);
    must(::bind(receiver.get(), address, sizeof storage) == 0, "bind");
    must(::connect(sender.get(), address, sizeof storage) == 0, "connect");
    int count = 0;
    for (int sent = 0; sent < 1000; ++sent) {
      char byte = 0;
      must(::write(sender.get(), &byte, 1) == 1, "send a datagram");
      while (::read(receiver.get(), &byte, 1) == 1) ++count;
    }
    return count;
  };
  network->set_loss(client, 30);
  EXPECT_NEAR(arrivals(server), 700, 100);  // Seven standard deviations.
  EXPECT_GT(arrivals(client), 950);         // The last few may still be on their way.
}

TEST(KernelLogInGuest, ReportsOnlyWhatCameAfterTheMark) {
  ASSERT_TRUE(write_setting("/dev/kmsg", "BUG: written by a test, before the mark\n"));
  KernelLog log;
  EXPECT_FALSE(log.complaint());
  ASSERT_TRUE(write_setting("/dev/kmsg", "WARNING: written by a test\n"));
  const auto complaint = log.complaint();
  ASSERT_TRUE(complaint);
  EXPECT_EQ(complaint->headline, "WARNING: written by a test");
}

}  // namespace
}  // namespace verbstorm::host
