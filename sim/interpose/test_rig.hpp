#pragma once

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netdb.h>
#include <poll.h>

#include <array>
#include <cstdlib>
#include <vector>

#include "sim/core/thread_environment.hpp"
#include "sim/fabric/fabric.hpp"
#include "sim/interpose/pipeline.hpp"

namespace verbstorm::interpose {

using namespace std::chrono_literals;

// A client and a server in one thread, under the pipeline. They run on the fabric, or on the guest's own
// device if VERBSTORM_TEST_DEVICE is rxe or siw.
class Rig : public testing::Test {
 protected:
  static constexpr int patience_ms = 20'000;
  static constexpr Duration quiet_time = 150ms;
  static constexpr unsigned depth = 8;

  struct End {
    rdma_event_channel* channel = nullptr;
    rdma_cm_id* id = nullptr;
    ibv_pd* pd = nullptr;
    ibv_comp_channel* notices = nullptr;
    ibv_cq* cq = nullptr;
    ibv_mr* mr = nullptr;
    std::array<char, 64> buffer{};
    int remote_access = 0;
  };

  void SetUp() override {
    const char* device = std::getenv("VERBSTORM_TEST_DEVICE");
    if (device == nullptr) {
      fabric.emplace(environment, profile_named("strict"), NetworkShape{});
      server_address = fabric->network().address({0, Side::server});
    } else {
      iwarp = std::string_view(device) == "siw";
      const char* address = std::getenv(iwarp ? "VERBSTORM_SIW_ADDR" : "VERBSTORM_RXE_ADDR");
      ASSERT_NE(address, nullptr) << "not in the guest";
      server_address = address;
    }
    pipeline.emplace(environment, recorder, fabric ? Fabric::provider() : real_provider(), options());
    client.channel = rdma_create_event_channel();
    server.channel = rdma_create_event_channel();
    ASSERT_EQ(rdma_create_id(server.channel, &listener, nullptr, RDMA_PS_TCP), 0);
    target = parse(server_address);
    ASSERT_EQ(rdma_bind_addr(listener, reinterpret_cast<sockaddr*>(&target)), 0);
    ASSERT_EQ(rdma_listen(listener, 4), 0);
    target.sin_port = listener->route.addr.src_sin.sin_port;
    ASSERT_EQ(rdma_create_id(client.channel, &client.id, nullptr, RDMA_PS_TCP), 0);
  }

  void TearDown() override {
    if (!pipeline) return;
    EXPECT_THAT(pipeline->unfired(), testing::SizeIs(never_fire));
    pipeline->disarm_all();
    if (listener != nullptr) rdma_destroy_id(listener);
    for (End* end : {&server, &client}) close(*end);
    for (End* end : {&server, &client}) rdma_destroy_event_channel(end->channel);
    const std::lock_guard guard(environment);
    pipeline->checker().finish();
    for (const Finding& finding : journal.result.findings) {
      if (finding.severity == Severity::error) ADD_FAILURE() << finding.kind << ": " << finding.message;
    }
  }

  virtual Options options() { return {}; }
  void arm(std::string_view spec) { pipeline->arm(faults::parse_fault(spec)); }

  static sockaddr_in parse(const std::string& address) {
    addrinfo* found = nullptr;
    EXPECT_EQ(getaddrinfo(address.c_str(), "0", nullptr, &found), 0);
    const sockaddr_in parsed = *reinterpret_cast<sockaddr_in*>(found->ai_addr);
    freeaddrinfo(found);
    return parsed;
  }

  static bool readable(int descriptor, Duration limit = std::chrono::milliseconds(patience_ms)) {
    pollfd entry{descriptor, POLLIN, 0};
    return ::poll(&entry, 1, static_cast<int>(limit / 1ms)) == 1;
  }

  // With one reader, a descriptor that is readable has an event, whatever the faults do.
  static std::optional<rdma_cm_event> fetch(End& end, Duration limit) {
    if (!readable(end.channel->fd, limit)) return std::nullopt;
    const int flags = ::fcntl(end.channel->fd, F_GETFL);
    ::fcntl(end.channel->fd, F_SETFL, flags | O_NONBLOCK);
    rdma_cm_event* event = nullptr;
    if (rdma_get_cm_event(end.channel, &event) != 0) throw std::runtime_error("woken with no event");
    const rdma_cm_event copy = *event;
    rdma_ack_cm_event(event);
    ::fcntl(end.channel->fd, F_SETFL, flags);
    return copy;
  }

  static rdma_cm_event expect(End& end, rdma_cm_event_type type) {
    const auto event = fetch(end, std::chrono::milliseconds(patience_ms));
    if (!event) throw std::runtime_error(std::string("no ") + rdma_event_str(type));
    EXPECT_STREQ(rdma_event_str(event->event), rdma_event_str(type));
    return *event;
  }
  static bool stays_quiet(End& end) { return !fetch(end, quiet_time); }

  int resolve_address() {
    return rdma_resolve_addr(client.id, nullptr, reinterpret_cast<sockaddr*>(&target), patience_ms);
  }
  void resolve() {
    ASSERT_EQ(resolve_address(), 0);
    expect(client, RDMA_CM_EVENT_ADDR_RESOLVED);
    ASSERT_EQ(rdma_resolve_route(client.id, patience_ms), 0);
    expect(client, RDMA_CM_EVENT_ROUTE_RESOLVED);
  }

  static void equip(End& end) {
    end.pd = ibv_alloc_pd(end.id->verbs);
    end.notices = ibv_create_comp_channel(end.id->verbs);
    end.cq = ibv_create_cq(end.id->verbs, 4 * depth, &end, end.notices, 0);
    end.mr =
        ibv_reg_mr(end.pd, end.buffer.data(), end.buffer.size(), IBV_ACCESS_LOCAL_WRITE | end.remote_access);
    ibv_qp_init_attr attributes{
        .send_cq = end.cq, .recv_cq = end.cq, .cap = {depth, depth, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    ASSERT_EQ(rdma_create_qp(end.id, end.pd, &attributes), 0);
  }

  void request() {
    resolve();
    equip(client);
    rdma_conn_param parameters{
        .private_data = "hello", .private_data_len = 6, .retry_count = 7, .rnr_retry_count = 7};
    ASSERT_EQ(rdma_connect(client.id, &parameters), 0);
  }
  void accept() {
    server.id = expect(server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
    equip(server);
    rdma_conn_param parameters{.rnr_retry_count = 7};
    ASSERT_EQ(rdma_accept(server.id, &parameters), 0);
  }
  void connect() {
    request();
    accept();
    expect(client, RDMA_CM_EVENT_ESTABLISHED);
    expect(server, RDMA_CM_EVENT_ESTABLISHED);
  }

  static void post_receives(End& end, std::uint64_t first_id, unsigned count) {
    ibv_sge entry{reinterpret_cast<std::uintptr_t>(end.buffer.data()), 64, end.mr->lkey};
    for (unsigned index = 0; index < count; ++index) {
      ibv_recv_wr request{.wr_id = first_id + index, .sg_list = &entry, .num_sge = 1};
      ibv_recv_wr* refused = nullptr;
      ASSERT_EQ(ibv_post_recv(end.id->qp, &request, &refused), 0);
    }
  }

  // One chain, numbered from 1: "s" is a signalled send and "u" an unsignalled one. Returns the number of
  // the request that was refused, or 0.
  static std::uint64_t post_sends(End& end, std::string_view pattern) {
    ibv_sge entry{reinterpret_cast<std::uintptr_t>(end.buffer.data()), 8, end.mr->lkey};
    std::vector<ibv_send_wr> chain(pattern.size());
    for (std::size_t index = 0; index < chain.size(); ++index) {
      chain[index] = {.wr_id = index + 1,
                      .next = index + 1 < chain.size() ? &chain[index + 1] : nullptr,
                      .sg_list = &entry,
                      .num_sge = 1,
                      .opcode = IBV_WR_SEND,
                      .send_flags = pattern[index] == 's' ? unsigned{IBV_SEND_SIGNALED} : 0U};
    }
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(end.id->qp, chain.data(), &refused) == 0 ? 0 : refused->wr_id;
  }

  // A signalled write, numbered 1, to the start of the server's buffer.
  void post_write(std::uint32_t rkey) {
    ibv_sge entry{reinterpret_cast<std::uintptr_t>(client.buffer.data()), 8, client.mr->lkey};
    ibv_send_wr write{.wr_id = 1,
                      .sg_list = &entry,
                      .num_sge = 1,
                      .opcode = IBV_WR_RDMA_WRITE,
                      .send_flags = IBV_SEND_SIGNALED};
    write.wr.rdma = {reinterpret_cast<std::uintptr_t>(server.buffer.data()), rkey};
    ibv_send_wr* refused = nullptr;
    ASSERT_EQ(ibv_post_send(client.id->qp, &write, &refused), 0);
  }

  using Completed = std::vector<std::pair<std::uint64_t, ibv_wc_status>>;
  // Polls one at a time until `count` have come, and for a little longer, in case there are more.
  Completed completions(End& end, std::size_t count) {
    Completed all;
    Time deadline = environment.now() + std::chrono::milliseconds(patience_ms);
    while (environment.now() < deadline) {
      if (ibv_wc completion{}; ibv_poll_cq(end.cq, 1, &completion) == 1) {
        all.emplace_back(completion.wr_id, completion.status);
      } else {
        ::poll(nullptr, 0, 1);
      }
      if (all.size() >= count) deadline = std::min(deadline, environment.now() + quiet_time / 3);
    }
    return all;
  }

  static ibv_qp_state state_of(End& end) {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr initial{};
    EXPECT_EQ(ibv_query_qp(end.id->qp, &attributes, IBV_QP_STATE, &initial), 0);
    return attributes.qp_state;
  }

  static void close(End& end) {
    if (end.id != nullptr && end.id->qp != nullptr) rdma_destroy_qp(end.id);
    if (end.mr != nullptr) ibv_dereg_mr(end.mr);
    if (end.cq != nullptr) ibv_destroy_cq(end.cq);
    if (end.notices != nullptr) ibv_destroy_comp_channel(end.notices);
    if (end.pd != nullptr) ibv_dealloc_pd(end.pd);
    if (end.id != nullptr) rdma_destroy_id(end.id);
    end = {end.channel};
  }

  ThreadEnvironment environment;
  MemoryJournal journal;
  Recorder recorder{environment, journal, true};
  std::optional<Fabric> fabric;
  std::optional<Pipeline> pipeline;
  bool iwarp = false;
  std::size_t never_fire = 0;
  std::string server_address;
  sockaddr_in target{};
  rdma_cm_id* listener = nullptr;
  End client;
  End server;
};

}  // namespace verbstorm::interpose
