// slow-goodbye server|client ADDRESS: the client disconnects and waits for the end of that, which the server
// never answers. Linux gives it after 77 s.
#include <unistd.h>

#include "common.h"

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  const int serving = strcmp(argv[1], "server") == 0;
  struct rdma_cm_id* id = NULL;
  struct ibv_qp_init_attr wanted = {.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
  REQUIRE(rdma_create_ep(&id, look_up(argv[2], "7472", serving ? RAI_PASSIVE : 0), NULL, &wanted) == 0);
  if (serving) {
    REQUIRE(rdma_listen(id, 1) == 0 && rdma_get_request(id, &id) == 0 && rdma_accept(id, NULL) == 0);
    pause();
  }
  REQUIRE(rdma_connect(id, NULL) == 0);
  struct ibv_mr* mr = rdma_reg_msgs(id, &wanted, sizeof wanted);
  rdma_disconnect(id);
  puts("disconnected");
  if (mr != NULL) rdma_dereg_mr(mr);
  rdma_destroy_ep(id);
  return 0;
}
