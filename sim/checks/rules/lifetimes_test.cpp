#include "sim/checks/rules/test_bench.hpp"

namespace verbstorm::checks {
namespace {

using testing::HasSubstr;
using Lifetimes = TestBench;

struct ForeignLifetimes : TestBench {
  ForeignLifetimes() : TestBench("rxe", {.leaks = Severity::warning}) {}
};

TEST_F(Lifetimes, AWholeCorrectSessionIsQuiet) {
  connect();
  close(client);
  close(server);
  finish();
  const std::lock_guard guard(environment);
  EXPECT_EQ(pipeline.checker().live_objects(), 0U);
}

TEST_F(Lifetimes, UseAfterDestroyNamesWhoDestroyedIt) {
  environment.name_task("connect");
  resolve();
  make_resources(client);
  ibv_dereg_mr(client.mr);
  ibv_dealloc_pd(client.pd);
  ibv_qp_init_attr attributes = qp_attributes(client);
  EXPECT_NE(rdma_create_qp(client.id, client.pd, &attributes), 0);
  expect("error use-after-destroy", "rdma_create_qp used pd#2, which \"connect\" destroyed at ");
}

TEST_F(Lifetimes, ADestroyedObjectInsideAttributesIsSeen) {
  resolve();
  make_resources(client);
  ibv_destroy_cq(client.cq);
  ibv_qp_init_attr attributes = qp_attributes(client);
  EXPECT_EQ(ibv_create_qp(client.pd, &attributes), nullptr);
  expect("error use-after-destroy", "cq#1");
}

TEST_F(Lifetimes, DoubleDestroyIsReportedOncePerSite) {
  resolve();
  make_resources(client);
  for (int round = 0; round < 3; ++round) ibv_destroy_cq(client.cq);
  expect("error double-destroy", "cq#1");
}

TEST_F(Lifetimes, NullHandle) {
  EXPECT_NE(ibv_destroy_cq(nullptr), 0);
  expect("error null-handle", "null cq");
}

TEST_F(Lifetimes, DestroyOrderAndAnIgnoredRefusal) {
  resolve();
  make_qp(client);
  EXPECT_EQ(ibv_destroy_cq(std::exchange(client.cq, nullptr)), EBUSY);
  expect("error destroy-order", "EBUSY: it is still used by qp#1");
  close(client);
  finish();
  expect("error ignored-ebusy", "cq#1");
}

TEST_F(Lifetimes, APdGoesAfterItsChildren) {
  resolve();
  make_qp(client);
  ibv_dealloc_pd(client.pd);
  expect("error destroy-order", "mr#1 and qp#1");
  close(client);
  finish();
}

TEST_F(Lifetimes, AChannelGoesAfterItsCqs) {
  resolve();
  ibv_comp_channel* channel = ibv_create_comp_channel(client.id->verbs);
  ibv_create_cq(client.id->verbs, 1, nullptr, channel, 0);
  ibv_destroy_comp_channel(channel);
  expect("error destroy-order", "cq#1");
}

TEST_F(Lifetimes, AnMrGoesAfterItsWindows) {
  connect();
  ibv_mr* mr = ibv_reg_mr(client.pd, client.buffer.data(), 8, IBV_ACCESS_MW_BIND);
  ibv_mw* window = ibv_alloc_mw(client.pd, IBV_MW_TYPE_2);
  ibv_send_wr bind{.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED};
  bind.bind_mw = {window, ibv_inc_rkey(window->rkey), {mr, client.entry().addr, 8, IBV_ACCESS_REMOTE_READ}};
  ibv_send_wr* bad = nullptr;
  ibv_post_send(client.id->qp, &bind, &bad);
  ASSERT_EQ(complete(client), IBV_WC_SUCCESS);
  ibv_dereg_mr(mr);
  expect("error destroy-order", "mw#1");
}

TEST_F(Lifetimes, AnIdGoesAfterItsQp) {
  resolve();
  make_qp(client);
  rdma_destroy_id(client.id);
  expect("error destroy-order", "call rdma_destroy_qp first");
}

TEST_F(Lifetimes, AChannelGoesAfterItsIds) {
  make_id(client);
  rdma_destroy_event_channel(client.channel);
  expect("error destroy-order", "id#1");
  rdma_destroy_id(client.id);
  expect("error use-after-destroy", "channel#1 through id#1");
}

TEST_F(Lifetimes, AnInjectedFailureIsNotTheProgramsFault) {
  resolve();
  make_qp(client);
  pipeline.arm({.at = faults::Point::call(Op::ibv_dereg_mr), .action = faults::Fail{EBUSY}});
  close(client);
  finish();
  EXPECT_EQ(pipeline.times_fired(), 1U);
}

TEST_F(Lifetimes, LeaksSayWhereEachWasMade) {
  resolve();
  ibv_alloc_pd(client.id->verbs);
  close(client);
  finish();
  expect("error leak", "pd#2, from ibv_alloc_pd in");
}

TEST_F(Lifetimes, AnUnansweredRequestLeaks) {
  rdma_ack_cm_event(request());
  close(client);
  rdma_destroy_id(listener);
  finish();
  expect("error leak", "2 objects were left: channel#1 and id#3");
  EXPECT_THAT(journal.result.findings.back().details.back(), HasSubstr("nor accepted or rejected"));
}

TEST_F(Lifetimes, WhatTheLibraryMadeIsNoLeak) {
  resolve();
  ibv_qp_init_attr attributes = qp_attributes(client);
  ASSERT_EQ(rdma_create_qp(client.id, nullptr, &attributes), 0);
  ibv_cq* automatic = client.id->recv_cq;
  close(client);
  finish();
  ibv_resize_cq(automatic, 8);
  expect("error use-after-destroy", "cq#");
}

TEST_F(Lifetimes, TheLibrarysObjectsAreNotTheProgramsToFree) {
  resolve();
  EXPECT_EQ(ibv_dealloc_pd(client.id->pd), 0) << "it would not crash yet, so it is made";
  expect("error library-object-destroyed", "pd#1");
  ibv_close_device(client.id->verbs);
  EXPECT_THAT(findings(), testing::Contains(HasSubstr("error library-object-destroyed: ibv_close_device")));
}

TEST_F(Lifetimes, ClosingADeviceUnderItsObjects) {
  ibv_device** devices = ibv_get_device_list(nullptr);
  ibv_context* context = ibv_open_device(devices[0]);
  ibv_pd* pd = ibv_alloc_pd(context);
  ibv_close_device(context);
  expect("warning device-closed-early", "pd#1");
  ibv_dealloc_pd(pd);
  expect("error use-after-destroy", "context#1 through pd#1");
  ibv_free_device_list(devices);
}

TEST_F(Lifetimes, DestroyingAfterForcedRemovalIsOnlyAWarning) {
  resolve();
  client.pd = ibv_alloc_pd(client.id->verbs);
  fabric.network().remove_device({}, Network::Removal::hardware);
  await(client, RDMA_CM_EVENT_DEVICE_REMOVAL);
  close(client);
  finish();
  expect("warning destroy-after-removal", "pd#2");
}

TEST_F(Lifetimes, QpDestroyedBehindTheConnectionManager) {
  connect();
  ibv_destroy_qp(client.id->qp);
  expect("error dangling-qp", "left id#2 pointing at qp#1");
}

TEST_F(ForeignLifetimes, AMistakeIsAWarningUntilItDoesHarm) {
  connect();
  ibv_destroy_qp(client.id->qp);
  expect("warning dangling-qp", "qp#1");
  rdma_disconnect(client.id);
  expect("error use-after-destroy", "qp#1 through id#2");
  finish();
  expect("warning leak", "objects were left");
}

TEST_F(Lifetimes, CallsThatAnIdIsNotReadyFor) {
  make_id(client);
  rdma_resolve_route(client.id, 1000);
  expect("error unresolved-id", "id#1");
  rdma_destroy_qp(client.id);
  expect("error missing-qp", "rdma_destroy_qp");
}

TEST_F(Lifetimes, OneQpFromTheIdsOwnContext) {
  resolve();
  make_resources(client);
  ibv_qp_init_attr attributes = qp_attributes(client);
  rdma_create_qp(client.id, ibv_alloc_pd(ibv_open_device(client.id->verbs->device)), &attributes);
  expect("error foreign-pd", "pd#3");
  EXPECT_EQ(rdma_create_qp(client.id, client.pd, &attributes), 0);
  rdma_create_qp(client.id, client.pd, &attributes);
  expect("error second-qp", "id#1");
}

TEST_F(Lifetimes, ConnectionParameters) {
  resolve();
  make_qp(client);
  rdma_conn_param large{.private_data = client.buffer.data(), .private_data_len = 57};
  rdma_connect(client.id, &large);
  expect("error bad-cm-parameter", "57 bytes of private data; the limit is 56");
  ibv_device_attr device{};
  ibv_query_device(client.id->verbs, &device);
  rdma_conn_param deep{.responder_resources = 254};
  rdma_connect(client.id, &deep);
  expect("error bad-cm-parameter", "responder_resources 254");
  rdma_establish(client.id);
  expect("error bad-cm-parameter", "rdma_establish");
}

TEST_F(Lifetimes, AcceptNeedsAQpOrParameters) {
  rdma_ack_cm_event(request());
  rdma_accept(server.id, nullptr);
  expect("error missing-qp", "rdma_accept");
}

TEST_F(Lifetimes, EventsAreAcknowledgedOnce) {
  start_resolving();
  rdma_cm_event* event = fetch(client, RDMA_CM_EVENT_ADDR_RESOLVED);
  rdma_ack_cm_event(event);
  rdma_ack_cm_event(event);
  expect("error double-ack", "an event of id#1");
  make_qp(client);
  ibv_ack_cq_events(client.cq, 0);
  ibv_ack_cq_events(client.cq, 1);
  expect("error too-many-acks", "cq#1");
  ibv_async_event never_fetched{.element = {.qp = client.id->qp}, .event_type = IBV_EVENT_QP_FATAL};
  ibv_ack_async_event(&never_fetched);
  expect("error too-many-acks", "qp#1");
}

TEST_F(Lifetimes, AHangNamesTheEventAndWhoFetchedIt) {
  environment.name_task("events");
  rdma_cm_event* event = request();
  std::thread closer([&] {
    environment.name_task("closer");
    rdma_destroy_id(listener);
  });
  EXPECT_THAT(hang(), HasSubstr("\"closer\" waits in rdma_destroy_id on id#1 for somebody to acknowledge "
                                "CONNECT_REQUEST of id#3, which \"events\" fetched at"));
  rdma_ack_cm_event(event);
  closer.join();
}

TEST_F(Lifetimes, AnEventKeepsItsIdUsableDuringTheDestroy) {
  start_resolving();
  rdma_cm_event* event = nullptr;
  std::thread closer([&] {
    event = fetch(client, RDMA_CM_EVENT_ADDR_RESOLVED);
    rdma_destroy_id(client.id);
  });
  hang();
  expect("warning unacked-event", "ADDR_RESOLVED of id#1");
  rdma_resolve_route(client.id, 1000);
  rdma_ack_cm_event(event);
  closer.join();
}

TEST_F(Lifetimes, LabelsPassFromMakersListenersAndFirstUsers) {
  const auto label = [&](const void* handle) {
    const std::lock_guard guard(environment);
    return pipeline.checker().subject(handle).label;
  };
  environment.set_label({Side::server});
  connect();
  environment.set_label({});
  EXPECT_EQ(label(server.id), (Label{Side::server, -1}));
  environment.set_label({Side::server, 1});
  receive(server);
  ibv_dereg_mr(ibv_reg_mr(server.pd, server.buffer.data(), 1, 0));
  environment.set_label({Side::server, 0});
  EXPECT_EQ(label(server.id), (Label{Side::server, 1}));
  EXPECT_EQ(label(server.cq), (Label{Side::server, 1}));
  EXPECT_EQ(label(server.pd), (Label{Side::server, 0}));
}

}  // namespace
}  // namespace verbstorm::checks
