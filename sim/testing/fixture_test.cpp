#include <gmock/gmock.h>
#include <gtest/gtest-spi.h>
#include <rdma/rdma_verbs.h>

#include <future>

#include <verbstorm/testing.hpp>

namespace {

using testing::HasSubstr;
using verbstorm::FabricTest;
using verbstorm::Simulation;
using Side = Simulation::Side;

// A user's code, in the style of rdma-core's own examples.
class Endpoint {
 public:
  Endpoint(const std::string& host, int flags) {
    const rdma_addrinfo hints{.ai_flags = flags | RAI_NUMERICHOST, .ai_port_space = RDMA_PS_TCP};
    rdma_addrinfo* info = nullptr;
    ibv_qp_init_attr attributes{.cap = {1, 1, 1, 1, 16}, .sq_sig_all = 1};
    if (rdma_getaddrinfo(host.c_str(), "7471", &hints, &info) != 0) throw std::runtime_error("no such host");
    if (rdma_create_ep(&id, info, nullptr, &attributes) != 0) error = errno;
    rdma_freeaddrinfo(info);
  }
  ~Endpoint() {
    if (id != nullptr) rdma_destroy_ep(id);
  }

  rdma_cm_id* id = nullptr;
  int error = 0;
};

std::string receive_one(rdma_cm_id* listener) {
  rdma_cm_id* id = nullptr;
  if (rdma_get_request(listener, &id) != 0) return "no request";
  char buffer[16] = {};
  ibv_mr* mr = rdma_reg_msgs(id, buffer, sizeof buffer);
  ibv_wc wc{};
  const bool received = rdma_post_recv(id, nullptr, buffer, sizeof buffer, mr) == 0 &&
                        rdma_accept(id, nullptr) == 0 && rdma_get_recv_comp(id, &wc) == 1;
  rdma_disconnect(id);
  rdma_dereg_mr(mr);
  rdma_destroy_ep(id);
  return received ? std::string(buffer, wc.byte_len) : "nothing";
}

TEST_F(FabricTest, CorrectCodePasses) {
  const Endpoint server(address(Side::server), RAI_PASSIVE);
  ASSERT_EQ(rdma_listen(server.id, 1), 0);
  auto received = std::async(std::launch::async, receive_one, server.id);
  const Endpoint client(address(Side::server), 0);
  ASSERT_EQ(rdma_connect(client.id, nullptr), 0);
  char message[] = "hello";
  ASSERT_EQ(rdma_post_send(client.id, nullptr, message, 5, nullptr, IBV_SEND_INLINE), 0);
  ibv_wc wc{};
  ASSERT_EQ(rdma_get_send_comp(client.id, &wc), 1);
  rdma_disconnect(client.id);
  EXPECT_EQ(received.get(), "hello");
}

TEST_F(FabricTest, AFaultStrikesOnlyTheSideThatItNames) {
  inject("at=rdma_create_ep,side=client,fail=ENOMEM");
  act_as(Side::server);
  EXPECT_EQ(Endpoint(address(Side::server), RAI_PASSIVE).error, 0);
  act_as(Side::client);
  EXPECT_EQ(Endpoint(address(Side::server), 0).error, ENOMEM);
  EXPECT_EQ(Endpoint(address(Side::server), 0).error, 0);
}

TEST_F(FabricTest, LinksAndDevicesComeAndGo) {
  set_link(Side::client, false);
  EXPECT_EQ(Endpoint(address(Side::server), 0).error, ENETUNREACH);
  set_link(Side::client, true);
  remove_device(Side::client);
  EXPECT_EQ(Endpoint(address(Side::server), 0).error, ENODEV);
  add_device(Side::client);
  EXPECT_EQ(Endpoint(address(Side::server), 0).error, 0);
}

class OnIwarp : public FabricTest {
 protected:
  OnIwarp() : FabricTest({.profile = "siw", .paths = 2}) {}
  Endpoint client{address(Side::server, 1), 0};  // A member is gone before the verdict, so it is no leak.
};

TEST_F(OnIwarp, OptionsChooseTheDevice) {
  EXPECT_EQ(client.id->verbs->device->transport_type, IBV_TRANSPORT_IWARP);
}

void leak_a_pd(Simulation& simulation) {
  const Endpoint client(simulation.address(Side::server), 0);
  ibv_alloc_pd(client.id->verbs);
}

TEST_F(FabricTest, AnExpectedFindingIsNoFailure) {
  expect_finding("leak");
  leak_a_pd(*this);
}

TEST(Fixture, APlantedMistakeFailsTheTest) {
  struct Leaky : FabricTest {
    void TestBody() override { leak_a_pd(*this); }
  };
  EXPECT_NONFATAL_FAILURE(Leaky().TestBody(), "leak");
}

TEST(Fixture, UseAfterDestroyIsToldWithItsSourceLine) {
  Simulation simulation;
  {
    const Endpoint client(simulation.address(Side::server), 0);
    ibv_pd* pd = ibv_alloc_pd(client.id->verbs);
    ibv_dealloc_pd(pd);
    char buffer[8];
    EXPECT_EQ(ibv_reg_mr(pd, buffer, sizeof buffer, 0), nullptr);
  }
  EXPECT_THAT(simulation.finish(),
              testing::AllOf(HasSubstr("use after destroy"), HasSubstr("fixture_test.cpp:")));
}

TEST(Fixture, WhatDidNotHappenIsAFailure) {
  Simulation simulation;
  simulation.inject("at=ibv_create_ah,fail=ENOMEM");
  simulation.expect_finding("leak");
  EXPECT_EQ(simulation.finish(),
            "there was no finding of the kind leak\n"
            "this fault never fired: at=ibv_create_ah,fail=ENOMEM\n"
            "no rdma-core call reached the simulator\n");
}

TEST(Fixture, BadArgumentsThrow) {
  EXPECT_THROW(Simulation({.profile = "mlx9"}), std::runtime_error);
  EXPECT_THROW(Simulation({.paths = 0}), std::runtime_error);
  Simulation simulation;
  EXPECT_THROW(Simulation(), std::runtime_error);
  EXPECT_THROW(simulation.inject("at=nowhere,fail=EIO"), std::runtime_error);
  EXPECT_THROW(simulation.address(Side::client, 1), std::runtime_error);
  EXPECT_THROW(simulation.set_loss(Side::client, 101), std::runtime_error);
}

void forget_an_ack() {
  Simulation simulation({.time_limit = std::chrono::seconds(2)});
  rdma_event_channel* channel = rdma_create_event_channel();
  const Endpoint client(simulation.address(Side::server), 0);
  rdma_cm_event* event = nullptr;
  rdma_migrate_id(client.id, channel);
  rdma_connect(client.id, nullptr);
  rdma_get_cm_event(channel, &event);
}

TEST(Fixture, AHangIsExplainedAndEndsTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(forget_an_ack(), testing::ExitedWithCode(1), "REJECTED");
}

}  // namespace
