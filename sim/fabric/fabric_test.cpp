// What the contract suite cannot show: minutes of virtual time, determinism, and survival of misuse.

#include "sim/fabric/fabric.hpp"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <infiniband/ib.h>
#include <sanitizer/asan_interface.h>

#include <cstring>
#include <set>

#include "sim/core/failure.hpp"
#include "sim/sched/fiber_environment.hpp"

namespace verbstorm {
namespace {

using namespace std::chrono_literals;

const Provider& rdma = Fabric::provider();
constexpr PathEnd client_end{0, Side::client};
constexpr PathEnd server_end{0, Side::server};

sockaddr_storage socket_address(sa_family_t family, const std::string& host) {
  sockaddr_storage storage{};
  const auto fill = [&](auto socket, auto host_member, int text_family) {
    inet_pton(text_family, host.c_str(), &(socket.*host_member));
    std::memcpy(&storage, &socket, sizeof socket);
  };
  if (family == AF_INET) fill(sockaddr_in{AF_INET, htons(7)}, &sockaddr_in::sin_addr, AF_INET);
  if (family == AF_INET6) fill(sockaddr_in6{AF_INET6, htons(7)}, &sockaddr_in6::sin6_addr, AF_INET6);
  if (family == AF_IB) {
    fill(sockaddr_ib{.sib_family = AF_IB, .sib_sid = htobe64(RDMA_IB_IP_PS_TCP | 7)}, &sockaddr_ib::sib_addr,
         AF_INET6);
  }
  return storage;
}

// Both ends of every connection, driven by one task.
class Rig {
 public:
  explicit Rig(std::string_view profile = "strict", std::uint64_t seed = 1, NetworkShape shape = {})
      : environment(*strategy_, seed), fabric(environment, profile_named(profile), shape) {}

  void run(const std::function<void()>& body) {
    const sched::tsan::Unobserved unobserved;
    const auto task = [&] {
      const sched::tsan::Unobserved also;
      clients = rdma.rdma_create_event_channel();
      servers = rdma.rdma_create_event_channel();
      body();
    };
    EXPECT_EQ(environment.scheduler().run("main", task, 1000h), sched::StopReason::finished);
  }
  void sleep(Duration time) { environment.scheduler().wait(nullptr, environment.now() + time, {"time"}); }

  static rdma_cm_event next(rdma_event_channel* channel) {
    rdma_cm_event* event = nullptr;
    rdma.rdma_get_cm_event(channel, &event);
    const rdma_cm_event copy = *event;
    rdma.rdma_ack_cm_event(event);
    return copy;
  }

  void listen(sockaddr_storage address = socket_address(AF_INET6, "::")) {
    rdma.rdma_create_id(servers, &listener, nullptr, RDMA_PS_TCP);
    ASSERT_EQ(rdma.rdma_bind_addr(listener, reinterpret_cast<sockaddr*>(&address)), 0);
    ASSERT_EQ(rdma.rdma_listen(listener, 0), 0);
  }
  static void make_qp(rdma_cm_id* id) {
    ibv_qp_init_attr attributes{.cap = {8, 8, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    EXPECT_EQ(rdma.rdma_create_qp(id, nullptr, &attributes), 0);
  }
  rdma_cm_id* resolve(sa_family_t family = AF_INET) {
    rdma_cm_id* id = nullptr;
    sockaddr_storage address = socket_address(family, fabric.network().address(server_end));
    rdma.rdma_create_id(clients, &id, nullptr, RDMA_PS_TCP);
    EXPECT_EQ(rdma.rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&address), 1000), 0);
    EXPECT_EQ(next(clients).event, RDMA_CM_EVENT_ADDR_RESOLVED);
    rdma.rdma_resolve_route(id, 1000);
    EXPECT_EQ(next(clients).event, RDMA_CM_EVENT_ROUTE_RESOLVED);
    make_qp(id);
    return id;
  }
  rdma_cm_id* accept(rdma_cm_id* client) {
    EXPECT_EQ(rdma.rdma_connect(client, nullptr), 0);
    rdma_cm_id* server = next(servers).id;
    make_qp(server);
    EXPECT_EQ(rdma.rdma_accept(server, nullptr), 0);
    return server;
  }
  std::pair<rdma_cm_id*, rdma_cm_id*> connect(sa_family_t family = AF_INET) {
    rdma_cm_id* client = resolve(family);
    rdma_cm_id* server = accept(client);
    EXPECT_EQ(next(clients).event, RDMA_CM_EVENT_ESTABLISHED);
    EXPECT_EQ(next(servers).event, RDMA_CM_EVENT_ESTABLISHED);
    return {client, server};
  }

  ibv_mr* region(rdma_cm_id* id) {
    return rdma.ibv_reg_mr_iova2(id->pd, memory, sizeof memory, 0,
                                 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  }
  // One byte of `memory`, from one end to the other.
  static int write(rdma_cm_id* id, const ibv_mr* local, std::uint64_t from, const ibv_mr* remote,
                   std::uint64_t to, unsigned flags = IBV_SEND_SIGNALED) {
    ibv_sge sge{from, 1, local->lkey};
    ibv_send_wr request{.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE, .send_flags = flags};
    request.wr.rdma = {to, remote->rkey};
    ibv_send_wr* bad = nullptr;
    return ibv_post_send(id->qp, &request, &bad);
  }

 private:
  std::unique_ptr<sched::Strategy> strategy_ = sched::plain_order();

 public:
  sched::FiberEnvironment environment;
  Fabric fabric;
  rdma_event_channel* clients = nullptr;
  rdma_event_channel* servers = nullptr;
  rdma_cm_id* listener = nullptr;
  char memory[8] = {};
};

TEST(Fabric, RefusesWhatItCannotBuild) {
  EXPECT_THROW(profile_named("mlx9"), BadInput);
  EXPECT_THROW(Rig("strict", 1, {.paths = 1, .links = 0}), BadInput);
  const Rig first;
  EXPECT_THROW(Rig(), RigBroke);
}

TEST(Fabric, AnUnansweredRequestIsUnreachableAfterSixteenTries) {
  Rig rig;
  rig.run([&] {
    rdma_cm_id* client = rig.resolve();
    rig.fabric.network().set_loss(client_end, 100);
    ASSERT_EQ(rdma.rdma_connect(client, nullptr), 0);
    const rdma_cm_event event = Rig::next(rig.clients);
    EXPECT_EQ(std::pair(event.event, event.status), std::pair(RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT));
    EXPECT_EQ(rig.environment.now() / 1s, 77);
  });
}

TEST(Fabric, AnUnansweredDisconnectTimesOut) {
  Rig rig;
  rig.run([&] {
    rig.listen();
    rdma_cm_id* client = rig.connect().first;
    rig.fabric.network().set_loss(client_end, 100);
    ASSERT_EQ(rdma.rdma_disconnect(client), 0);
    const rdma_cm_event event = Rig::next(rig.clients);
    EXPECT_EQ(std::pair(event.event, event.status), std::pair(RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT));
  });
}

TEST(Fabric, TheHandshakeSurvivesLossOfEachMessage) {
  for (const char* profile : {"strict", "siw"}) {
    for (std::uint64_t seed = 1; seed <= 20; ++seed) {
      Rig rig(profile, seed);
      rig.run([&] {
        rig.listen();
        rdma_cm_id* client = rig.resolve();
        for (const PathEnd end : {client_end, server_end}) rig.fabric.network().set_loss(end, 20);
        rig.accept(client);
        EXPECT_EQ(Rig::next(rig.clients).event, RDMA_CM_EVENT_ESTABLISHED);
        EXPECT_EQ(Rig::next(rig.servers).event, RDMA_CM_EVENT_ESTABLISHED);
        rig.sleep(10min);
        EXPECT_NE(rdma.would_sleep_on(rig.servers->fd), nullptr)
            << "a repeated request was taken for a new one";
      });
    }
  }
}

TEST(Fabric, InfinibandAddressesNeedAListenerOfTheirOwnFamily) {
  Rig rig("strict", 1, {.ipv6 = true});
  rig.run([&] {
    rig.listen();
    ASSERT_EQ(rdma.rdma_connect(rig.resolve(AF_IB), nullptr), 0);
    EXPECT_EQ(Rig::next(rig.clients).event, RDMA_CM_EVENT_REJECTED);
    rig.listen(socket_address(AF_IB, "::"));
    EXPECT_EQ(rdma_get_peer_addr(rig.connect(AF_IB).second)->sa_family, AF_IB);
  });
}

TEST(Fabric, PayloadIsReadAtDeliveryAndTheCompletionComesLater) {
  Rig rig;
  rig.run([&] {
    rig.listen();
    const auto [client, server] = rig.connect();
    ASSERT_EQ(Rig::write(client, rig.region(client), 0, rig.region(server), 1), 0);
    rig.memory[0] = 'x';
    while (rig.memory[1] != 'x') rig.sleep(1us);
    ibv_wc wc{};
    EXPECT_EQ(ibv_poll_cq(client->send_cq, 1, &wc), 0);
    rig.sleep(50us);
    EXPECT_EQ(ibv_poll_cq(client->send_cq, 1, &wc), 1);
  });
}

TEST(Fabric, ABindCompletesBehindAnUnsignalledWriteWhoseAckWasLost) {
  Rig rig;
  rig.run([&] {
    rig.listen();
    const auto [client, server] = rig.connect();
    rig.fabric.network().set_loss(server_end, 100);
    ASSERT_EQ(Rig::write(client, rig.region(client), 0, rig.region(server), 1, 0), 0);
    ibv_mw_bind revoke{.wr_id = 7, .send_flags = IBV_SEND_SIGNALED};
    ASSERT_EQ(ibv_bind_mw(client->qp, ibv_alloc_mw(client->pd, IBV_MW_TYPE_1), &revoke), 0);
    rig.sleep(100ms);
    ibv_wc wc{};
    EXPECT_EQ(ibv_poll_cq(client->send_cq, 1, &wc), 0);
    rig.fabric.network().set_loss(server_end, 0);
    rig.sleep(1s);
    ASSERT_EQ(ibv_poll_cq(client->send_cq, 1, &wc), 1);
    EXPECT_EQ(std::pair(wc.wr_id, wc.status), std::pair(std::uint64_t{7}, IBV_WC_SUCCESS));
  });
}

TEST(Fabric, AnIwarpConnectGoesThroughAtTheFirstSynAfterHealing) {
  Rig rig("siw");
  rig.run([&] {
    rig.listen();
    rdma_cm_id* client = rig.resolve();
    rig.fabric.network().set_loss(client_end, 100);
    rig.environment.scheduler().spawn("healer", [&] {
      const sched::tsan::Unobserved unobserved;
      rig.sleep(4s);
      rig.fabric.network().set_loss(client_end, 0);
    });
    EXPECT_EQ(rdma.rdma_connect(client, nullptr), 0);
    EXPECT_EQ(rig.environment.now() / 1s, 7);
  });
}

// Two QPs write to one byte.
char last_writer(std::uint64_t seed) {
  Rig rig("strict", seed);
  rig.run([&] {
    rig.listen();
    std::memcpy(rig.memory, "ab", 2);
    const std::array connections{rig.connect(), rig.connect()};
    std::uint64_t from = 0;
    for (const auto& [client, server] : connections)
      Rig::write(client, rig.region(client), from++, rig.region(server), 2);
    rig.sleep(1ms);
  });
  return rig.memory[2];
}

TEST(Fabric, TheSeedDecidesTheOrderAcrossQps) {
  std::set<char> winners;
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    EXPECT_EQ(last_writer(seed), last_writer(seed));
    winners.insert(last_writer(seed));
  }
  EXPECT_THAT(winners, testing::ElementsAre('a', 'b'));
}

TEST(Fabric, AThousandConnectionsReuseTheirMemory) {
  Rig rig;
  rig.run([&] {
    rig.listen();
    const std::size_t at_rest = rig.fabric.live_objects();
    std::set<rdma_cm_id*> addresses;
    for (int round = 0; round < 1000; ++round) {
      const auto [client, server] = rig.connect();
      addresses.insert({client, server});
      rdma.rdma_destroy_qp(client);
      rdma.rdma_destroy_id(client);
      rdma.rdma_destroy_qp(server);
      rdma.rdma_destroy_id(server);
    }
    EXPECT_EQ(rig.fabric.live_objects(), at_rest);
    EXPECT_THAT(addresses.size(), testing::AllOf(testing::Gt(128U), testing::Lt(140U)));
  });
}

TEST(Fabric, PrivateDataDoesNotOutliveTheAck) {
  Rig rig;
  rig.run([&] {
    rig.listen();
    rdma_conn_param parameters{.private_data = "x", .private_data_len = 1};
    ASSERT_EQ(rdma.rdma_connect(rig.resolve(), &parameters), 0);
    const auto* stale = static_cast<const char*>(Rig::next(rig.servers).param.conn.private_data);
#ifdef __SANITIZE_ADDRESS__
    EXPECT_NE(__asan_address_is_poisoned(stale), 0);
#else
    EXPECT_NE(*stale, 'x');
#endif
  });
}

TEST(Fabric, StaleHandlesAreRefused) {
  Rig rig;
  rig.run([&] {
    rig.listen();
    const auto [client, server] = rig.connect();
    ibv_mr* region = rig.region(client);
    ASSERT_EQ(rdma.ibv_destroy_qp(client->qp), 0);
    EXPECT_EQ(Rig::write(client, region, 0, region, 0), EINVAL);
    EXPECT_EQ(rdma.rdma_disconnect(client), -1);
    rdma.rdma_destroy_qp(client);
    rdma.rdma_destroy_id(client);
    EXPECT_EQ(rdma.rdma_destroy_id(client), -1);
    EXPECT_EQ(rdma.ibv_dereg_mr(region), 0);
    EXPECT_EQ(rdma.ibv_dereg_mr(region), EINVAL);
    EXPECT_EQ(Rig::next(rig.servers).event, RDMA_CM_EVENT_DISCONNECTED);
  });
}

// Makes calls at random, on any id that it has ever seen.
class Monkey {
 public:
  Monkey(Rig& rig, std::uint64_t seed) : rig_(rig), random_(seed) {}

  void act() {
    rdma_cm_id* id = ids.at(ids.size() - 1 - random_.below(std::min(6U, static_cast<unsigned>(ids.size()))));
    ibv_qp_init_attr attributes{.cap = {2, 2, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    const std::function<void()> actions[] = {
        [&] { start_resolving(); },
        [&] { rdma.rdma_resolve_route(id, 1000); },
        [&] { rdma.rdma_create_qp(id, nullptr, &attributes); },
        [&] { rdma.rdma_connect(id, nullptr); },
        [&] { rdma.rdma_accept(id, nullptr); },
        [&] { post(id->qp); },
        [&] { rig_.sleep(random_.one_in(20) ? 5s : 30us); },
        [&] { take_events(); },
        [&] { random_.one_in(3) ? break_something(id) : void(); },
    };
    actions[random_.below(std::size(actions))]();
  }

  std::vector<rdma_cm_id*> ids;

 private:
  void start_resolving() {
    if (!random_.one_in(4)) return;
    sockaddr_storage address = socket_address(AF_INET, rig_.fabric.network().address(server_end));
    rdma.rdma_create_id(rig_.clients, &ids.emplace_back(), nullptr, RDMA_PS_TCP);
    rdma.rdma_resolve_addr(ids.back(), nullptr, reinterpret_cast<sockaddr*>(&address), 1000);
  }

  void post(ibv_qp* qp) {
    if (qp == nullptr) return;
    ibv_send_wr send{.opcode = static_cast<ibv_wr_opcode>(random_.below(10)),
                     .send_flags = random_.below(16)};
    ibv_recv_wr receive{};
    ibv_wc wc{};
    if (random_.one_in(2)) ibv_post_send(qp, &send, nullptr);
    if (random_.one_in(2)) ibv_post_recv(qp, &receive, nullptr);
    ibv_poll_cq(random_.one_in(2) ? qp->send_cq : qp->recv_cq, 1, &wc);
  }

  void take_events() {
    for (rdma_event_channel* channel : {rig_.clients, rig_.servers}) {
      if (rdma.would_sleep_on(channel->fd) == nullptr) ids.push_back(Rig::next(channel).id);
    }
  }

  void break_something(rdma_cm_id* id) {
    Network& network = rig_.fabric.network();
    const PathEnd end = random_.one_in(2) ? client_end : server_end;
    ibv_qp_attr move{.qp_state = static_cast<ibv_qp_state>(random_.below(7))};
    const std::function<void()> actions[] = {
        [&] { rdma.rdma_reject(id, nullptr, 0); },
        [&] { rdma.rdma_disconnect(id); },
        [&] { rdma.rdma_destroy_id(id); },
        [&] { rdma.rdma_destroy_qp(id); },
        [&] { rdma.ibv_destroy_qp(id->qp); },
        [&] { rdma.ibv_modify_qp(id->qp, &move, IBV_QP_STATE); },
        [&] { rdma.ibv_destroy_cq(id->send_cq); },
        [&] { rdma.ibv_dealloc_pd(id->pd); },
        [&] { rdma.rdma_migrate_id(id, rig_.clients); },
        [&] { random_.one_in(8) ? rdma.ibv_close_device(id->verbs) : 0; },
        [&] { network.set_loss(end, random_.one_in(4) ? 60 : 0); },
        [&] { network.set_link(end, !random_.one_in(8)); },
        [&] { random_.one_in(4) ? network.remove_device(end, Network::Removal(random_.below(2))) : void(); },
        [&] { network.add_device(end); },
    };
    actions[random_.below(std::size(actions))]();
  }

  Rig& rig_;
  Random random_;
};

TEST(Fabric, StillWorksAfterRandomMisuse) {
  for (std::uint64_t seed = 1; seed <= 600; ++seed) {
    Rig rig(std::array{"strict", "rxe", "siw"}[seed % 3], seed);
    rig.run([&] {
      rig.listen();
      Monkey monkey(rig, seed);
      for (int made = 0; made < 2; ++made) {
        const auto [client, server] = rig.connect();
        monkey.ids.insert(monkey.ids.end(), {client, server});
      }
      for (int step = 0; step < 500; ++step) monkey.act();

      for (rdma_event_channel** channel : {&rig.clients, &rig.servers}) {
        rdma.rdma_destroy_event_channel(std::exchange(*channel, rdma.rdma_create_event_channel()));
      }
      for (const PathEnd end : {client_end, server_end}) {
        rig.fabric.network().set_loss(end, 0);
        rig.fabric.network().set_link(end, true);
        rig.fabric.network().add_device(end);
      }
      rig.sleep(1h);
      rig.listen();
      rig.connect();
    });
    ASSERT_FALSE(HasFailure()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace verbstorm
