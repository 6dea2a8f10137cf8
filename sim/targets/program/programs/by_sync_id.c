// Connects to itself at ADDRESS with synchronous ids, whose events librdmacm fetches inside each call.
// The mistake: when the connect fails, the endpoint is destroyed, and later disconnected all the same.
#include <pthread.h>

#include "common.h"

static struct ibv_qp_init_attr small_qp(void) {
  return (struct ibv_qp_init_attr){.cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
}

static void* serve(void* listener) {
  struct rdma_cm_id* id = NULL;
  REQUIRE(rdma_get_request(listener, &id) == 0);
  if (rdma_accept(id, NULL) == 0) rdma_disconnect(id);
  rdma_destroy_ep(id);
  return NULL;
}

// Its own id, so that a failed resolution can be tried again.
static struct rdma_cm_id* resolve(const struct rdma_addrinfo* target) {
  struct rdma_cm_id* id = NULL;
  REQUIRE(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0);
  if (rdma_resolve_addr(id, NULL, target->ai_dst_addr, 10000) != 0) {
    printf("resolving again after: %s\n", strerror(errno));
    REQUIRE(rdma_resolve_addr(id, NULL, target->ai_dst_addr, 10000) == 0);
  }
  REQUIRE(rdma_resolve_route(id, 10000) == 0);
  return id;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  struct rdma_addrinfo* own = look_up(argv[1], "0", RAI_PASSIVE);
  struct ibv_qp_init_attr attributes = small_qp();
  struct rdma_cm_id* listener = NULL;
  REQUIRE(rdma_create_ep(&listener, own, NULL, &attributes) == 0 && rdma_listen(listener, 1) == 0);
  pthread_t server;
  REQUIRE(pthread_create(&server, NULL, serve, listener) == 0);

  char port[8];
  snprintf(port, sizeof port, "%u", ntohs(rdma_get_src_port(listener)));
  struct rdma_addrinfo* target = look_up(argv[1], port, 0);
  struct rdma_cm_id* id = resolve(target);
  attributes = small_qp();
  REQUIRE(rdma_create_qp(id, NULL, &attributes) == 0);
  const int failed = rdma_connect(id, NULL) != 0;
  if (failed) {
    printf("connect: %s\n", strerror(errno));
    rdma_destroy_ep(id);
  }
  rdma_disconnect(id);
  if (failed) return 1;

  pthread_join(server, NULL);
  rdma_destroy_ep(id);
  rdma_destroy_ep(listener);
  rdma_freeaddrinfo(own);
  rdma_freeaddrinfo(target);
  return 0;
}
