// Resolves a route to ADDRESS, with a non-blocking channel under edge-triggered epoll.
// The mistake: on ROUTE_ERROR, the id is destroyed before the event is acknowledged.
#include <fcntl.h>
#include <sys/epoll.h>

#include "common.h"

// Returns the exit status, or -1 to go on.
static int handle(struct rdma_cm_event* event) {
  struct rdma_cm_id* id = event->id;
  const enum rdma_cm_event_type type = event->event;
  puts(rdma_event_str(type));
  if (type == RDMA_CM_EVENT_ROUTE_ERROR) {
    rdma_destroy_id(id);
    rdma_ack_cm_event(event);
    return 1;
  }
  rdma_ack_cm_event(event);
  if (type == RDMA_CM_EVENT_ADDR_RESOLVED && rdma_resolve_route(id, 10000) == 0) return -1;
  rdma_destroy_id(id);
  return type != RDMA_CM_EVENT_ROUTE_RESOLVED;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  struct rdma_addrinfo* target = look_up(argv[1], "7471", 0);
  struct rdma_event_channel* channel = rdma_create_event_channel();
  REQUIRE(channel != NULL && fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0);
  const int epoll = epoll_create1(0);
  struct epoll_event wanted = {.events = EPOLLIN | EPOLLET};
  REQUIRE(epoll_ctl(epoll, EPOLL_CTL_ADD, channel->fd, &wanted) == 0);

  struct rdma_cm_id* id = NULL;
  REQUIRE(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
  REQUIRE(rdma_resolve_addr(id, NULL, target->ai_dst_addr, 10000) == 0);
  int status = -1;
  while (status < 0) {
    REQUIRE(epoll_wait(epoll, &wanted, 1, -1) == 1);
    struct rdma_cm_event* event = NULL;
    while (status < 0 && rdma_get_cm_event(channel, &event) == 0) status = handle(event);
    REQUIRE(status >= 0 || errno == EAGAIN);
  }
  rdma_destroy_event_channel(channel);
  rdma_freeaddrinfo(target);
  return status;
}
