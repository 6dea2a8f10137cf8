#pragma once

#include <arpa/inet.h>
#include <gmock/gmock.h>

#include <optional>
#include <thread>

#include "sim/core/thread_environment.hpp"
#include "sim/fabric/fabric.hpp"
#include "sim/interpose/pipeline.hpp"

namespace verbstorm::checks {

// One end of a connection, with all that it needs for sending and receiving.
struct End {
  rdma_event_channel* channel = nullptr;
  rdma_cm_id* id = nullptr;
  ibv_pd* pd = nullptr;
  ibv_cq* cq = nullptr;
  ibv_mr* mr = nullptr;
  std::array<char, 256> buffer{};

  ibv_sge entry(std::size_t offset = 0) {
    return {reinterpret_cast<std::uintptr_t>(&buffer.at(offset)), 8, mr->lkey};
  }
};

// A program on the fabric. Any finding that the test has not taken with expect() fails it, so each test
// also shows that the correct calls around its mistake are quiet.
class TestBench : public testing::Test {
 protected:
  static constexpr std::uint32_t depth = 4;

  explicit TestBench(const char* profile = "strict", Options options = {})
      : fabric(environment, profile_named(profile), {}),
        pipeline(environment, recorder, Fabric::provider(), {.checks = options}) {}
  ~TestBench() override { EXPECT_THAT(findings(), testing::IsEmpty()); }

  // "error leak: ...", each only once.
  std::vector<std::string> findings() {
    const std::lock_guard guard(environment);
    std::vector<std::string> lines;
    for (const Finding& finding : std::span(journal.result.findings).subspan(taken_)) {
      lines.push_back((finding.severity == Severity::error ? "error " : "warning ") + finding.kind + ": " +
                      finding.message);
    }
    taken_ = journal.result.findings.size();
    return lines;
  }
  void expect(const std::string& kind, const std::string& words) {
    using namespace testing;
    EXPECT_THAT(findings(), ElementsAre(AllOf(StartsWith(kind + ":"), HasSubstr(words))));
  }
  void finish() {
    const std::lock_guard guard(environment);
    pipeline.checker().finish();
  }
  // Waits for another thread to get stuck.
  std::string hang() {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      const std::lock_guard guard(environment);
      if (const auto lines = pipeline.checker().explain_hang(); !lines.empty()) return lines.front();
    }
  }

  sockaddr* address(Side side) {
    sockaddr_in& address = addresses_[side];
    address = {.sin_family = AF_INET, .sin_port = htons(side == Side::server ? 7000 : 0)};
    ::inet_pton(AF_INET, fabric.network().address({0, side}).c_str(), &address.sin_addr);
    return reinterpret_cast<sockaddr*>(&address);
  }
  static rdma_cm_event* fetch(End& end, rdma_cm_event_type type) {
    rdma_cm_event* event = nullptr;
    EXPECT_EQ(rdma_get_cm_event(end.channel, &event), 0);
    EXPECT_EQ(event->event, type);
    return event;
  }
  static void await(End& end, rdma_cm_event_type type) { rdma_ack_cm_event(fetch(end, type)); }

  static void make_id(End& end) {
    end.channel = rdma_create_event_channel();
    EXPECT_EQ(rdma_create_id(end.channel, &end.id, nullptr, RDMA_PS_TCP), 0);
  }
  void start_resolving() {
    make_id(client);
    EXPECT_EQ(rdma_resolve_addr(client.id, address(Side::client), address(Side::server), 1000), 0);
  }
  void resolve() {
    start_resolving();
    await(client, RDMA_CM_EVENT_ADDR_RESOLVED);
    EXPECT_EQ(rdma_resolve_route(client.id, 1000), 0);
    await(client, RDMA_CM_EVENT_ROUTE_RESOLVED);
  }
  static ibv_qp_init_attr qp_attributes(const End& end, ibv_qp_type type = IBV_QPT_RC) {
    return {.send_cq = end.cq, .recv_cq = end.cq, .cap = {depth, depth, 1, 1, 0}, .qp_type = type};
  }
  static void make_resources(End& end, int cq_size = 2 * depth) {
    end.pd = ibv_alloc_pd(end.id->verbs);
    end.cq = ibv_create_cq(end.id->verbs, cq_size, nullptr, nullptr, 0);
    end.mr = ibv_reg_mr(end.pd, end.buffer.data(), end.buffer.size(), IBV_ACCESS_LOCAL_WRITE);
  }
  static void make_qp(End& end, int cq_size = 2 * depth) {
    make_resources(end, cq_size);
    ibv_qp_init_attr attributes = qp_attributes(end);
    EXPECT_EQ(rdma_create_qp(end.id, end.pd, &attributes), 0);
  }
  // Leaves the request unacknowledged.
  rdma_cm_event* request(int cq_size = 2 * depth) {
    make_id(server);
    listener = server.id;
    EXPECT_EQ(rdma_bind_addr(listener, address(Side::server)), 0);
    EXPECT_EQ(rdma_listen(listener, 1), 0);
    resolve();
    make_qp(client, cq_size);
    EXPECT_EQ(rdma_connect(client.id, &parameters), 0);
    rdma_cm_event* event = fetch(server, RDMA_CM_EVENT_CONNECT_REQUEST);
    server.id = event->id;
    return event;
  }
  void connect(int cq_size = 2 * depth) {
    rdma_ack_cm_event(request(cq_size));
    make_qp(server);
    EXPECT_EQ(rdma_accept(server.id, &parameters), 0);
    await(client, RDMA_CM_EVENT_ESTABLISHED);
    await(server, RDMA_CM_EVENT_ESTABLISHED);
  }
  void close(End& end) {
    if (end.id->qp != nullptr) rdma_disconnect(end.id);
    if (end.id->qp != nullptr) rdma_destroy_qp(end.id);
    if (end.mr != nullptr) ibv_dereg_mr(end.mr);
    if (end.cq != nullptr) ibv_destroy_cq(end.cq);
    if (end.pd != nullptr) ibv_dealloc_pd(end.pd);
    rdma_destroy_id(end.id);
    if (&end == &server) rdma_destroy_id(listener);
    rdma_destroy_event_channel(end.channel);
  }

  static int send(ibv_qp* qp, ibv_sge entry, unsigned flags = IBV_SEND_SIGNALED, ibv_ah* ah = nullptr) {
    ibv_send_wr request{.sg_list = &entry, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = flags};
    if (ah != nullptr) request.wr.ud = {ah, qp->qp_num, 1};
    ibv_send_wr* bad = nullptr;
    return ibv_post_send(qp, &request, &bad);
  }
  static int receive(ibv_qp* qp, ibv_sge entry) {
    ibv_recv_wr request{.wr_id = 1, .sg_list = &entry, .num_sge = 1};
    ibv_recv_wr* bad = nullptr;
    return ibv_post_recv(qp, &request, &bad);
  }
  static int send(End& end, unsigned flags = IBV_SEND_SIGNALED) {
    return send(end.id->qp, end.entry(), flags);
  }
  static int receive(End& end) { return receive(end.id->qp, end.entry(128)); }
  static ibv_wc_status complete(End& end) {
    ibv_wc completion{.status = IBV_WC_GENERAL_ERR};
    while (ibv_poll_cq(end.cq, 1, &completion) == 0) std::this_thread::yield();
    return completion.status;
  }

  ThreadEnvironment environment;
  MemoryJournal journal;
  Recorder recorder{environment, journal, false};
  End client;
  End server;
  Fabric fabric;
  interpose::Pipeline pipeline;
  rdma_cm_id* listener = nullptr;
  rdma_conn_param parameters{.retry_count = 7, .rnr_retry_count = 7};

 private:
  std::map<Side, sockaddr_in> addresses_;
  std::size_t taken_ = 0;
};

}  // namespace verbstorm::checks
