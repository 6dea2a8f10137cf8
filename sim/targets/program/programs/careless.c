// Sets up a few objects and takes them down. With "fork", a child tries to use its parent's channel.
// The mistakes: the CQ is used without a check, and a failed registration reads memory that was freed.
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

static int entries_of(const struct ibv_cq* cq) {
  return cq->cqe;
}

static void use_channel_in_child(void) {
  struct rdma_event_channel* channel = rdma_create_event_channel();
  REQUIRE(channel != NULL);
  if (fork() == 0) {
    struct rdma_cm_id* id = NULL;
    exit(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) != 0);
  }
  wait(NULL);
  rdma_destroy_event_channel(channel);
}

int main(int argc, char** argv) {
  if (argc > 1 && strcmp(argv[1], "fork") == 0) use_channel_in_child();
  struct ibv_device** devices = ibv_get_device_list(NULL);
  REQUIRE(devices != NULL && devices[0] != NULL);
  struct ibv_context* context = ibv_open_device(devices[0]);
  REQUIRE(context != NULL);
  struct ibv_pd* pd = ibv_alloc_pd(context);
  REQUIRE(pd != NULL);
  if (argc > 1 && strcmp(argv[1], "linger") == 0) pause();

  struct ibv_cq* cq = ibv_create_cq(context, 4, NULL, NULL, 0);
  printf("%d entries\n", entries_of(cq));
  char* volatile memory = calloc(1, 64);
  struct ibv_mr* mr = ibv_reg_mr(pd, memory, 64, IBV_ACCESS_LOCAL_WRITE);
  if (mr != NULL) ibv_dereg_mr(mr);
  free(memory);
  if (mr == NULL) printf("could not register \"%c\"\n", memory[32]);

  ibv_destroy_cq(cq);
  ibv_dealloc_pd(pd);
  ibv_close_device(context);
  ibv_free_device_list(devices);
  return mr == NULL;
}
