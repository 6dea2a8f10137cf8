#pragma once

// Both ends of a connection in one thread. Whatever exists at exit is released, so a fault leaves no leak.

#include <unistd.h>

#include "common.h"

struct end {
  struct rdma_event_channel* events;
  struct rdma_cm_id* id;
  struct ibv_pd* pd;
  struct ibv_comp_channel* notices;
  struct ibv_cq* cq;
  struct ibv_mr* mr;
};

static struct end client, server;
static struct rdma_cm_id* listener;
static struct sockaddr_in target;
static char memory[256];

static void release(struct end* end) {
  if (end->id != NULL && end->id->qp != NULL) rdma_destroy_qp(end->id);
  if (end->mr != NULL) ibv_dereg_mr(end->mr);
  if (end->cq != NULL) ibv_destroy_cq(end->cq);
  if (end->notices != NULL) ibv_destroy_comp_channel(end->notices);
  if (end->pd != NULL) ibv_dealloc_pd(end->pd);
  if (end->id != NULL) rdma_destroy_id(end->id);
  if (end->events != NULL) rdma_destroy_event_channel(end->events);
}

static void release_all(void) {
  if (listener != NULL) rdma_destroy_id(listener);
  release(&client);
  release(&server);
}

static void aim_at(const char* address) {
  struct rdma_addrinfo* found = look_up(address, "7471", 0);
  memcpy(&target, found->ai_dst_addr, sizeof target);
  rdma_freeaddrinfo(found);
  atexit(release_all);
}

static enum rdma_cm_event_type next_event(struct end* end) {
  struct rdma_cm_event* event = NULL;
  REQUIRE(rdma_get_cm_event(end->events, &event) == 0);
  const enum rdma_cm_event_type type = event->event;
  if (type == RDMA_CM_EVENT_CONNECT_REQUEST) end->id = event->id;
  rdma_ack_cm_event(event);
  return type;
}

static void start_resolving(void) {
  REQUIRE((client.events = rdma_create_event_channel()) != NULL);
  REQUIRE(rdma_create_id(client.events, &client.id, NULL, RDMA_PS_TCP) == 0);
  REQUIRE(rdma_resolve_addr(client.id, NULL, (struct sockaddr*)&target, 20000) == 0);
}

static void resolve(void) {
  start_resolving();
  REQUIRE(next_event(&client) == RDMA_CM_EVENT_ADDR_RESOLVED);
}

static struct ibv_qp_cap equip(struct end* end) {
  REQUIRE((end->pd = ibv_alloc_pd(end->id->verbs)) != NULL);
  REQUIRE((end->notices = ibv_create_comp_channel(end->id->verbs)) != NULL);
  REQUIRE((end->cq = ibv_create_cq(end->id->verbs, 256, NULL, end->notices, 0)) != NULL);
  end->mr = ibv_reg_mr(end->pd, memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  struct ibv_qp_init_attr wanted = {
      .send_cq = end->cq, .recv_cq = end->cq, .cap = {10, 10, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  REQUIRE(end->mr != NULL && rdma_create_qp(end->id, end->pd, &wanted) == 0);
  return wanted.cap;
}

static int post_receive(struct end* end) {
  return rdma_post_recv(end->id, NULL, memory, 64, end->mr);
}

static int post_write(void) {
  return rdma_post_write(client.id, NULL, memory, 8, client.mr, IBV_SEND_SIGNALED, (uintptr_t)memory + 128,
                         server.mr->rkey);
}

// The client has a receive posted. Returns the event that ends its connect.
static enum rdma_cm_event_type connect_pair(void) {
  REQUIRE((server.events = rdma_create_event_channel()) != NULL);
  REQUIRE(rdma_create_id(server.events, &listener, NULL, RDMA_PS_TCP) == 0);
  target.sin_port = 0;
  REQUIRE(rdma_bind_addr(listener, (struct sockaddr*)&target) == 0 && rdma_listen(listener, 1) == 0);
  target.sin_port = rdma_get_src_port(listener);
  resolve();
  REQUIRE(rdma_resolve_route(client.id, 20000) == 0 && next_event(&client) == RDMA_CM_EVENT_ROUTE_RESOLVED);
  equip(&client);
  REQUIRE(post_receive(&client) == 0 && rdma_connect(client.id, NULL) == 0);
  REQUIRE(next_event(&server) == RDMA_CM_EVENT_CONNECT_REQUEST);
  equip(&server);
  REQUIRE(rdma_accept(server.id, NULL) == 0);
  return next_event(&client);
}
