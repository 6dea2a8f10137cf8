// exacting MODE ADDRESS: counts on something that rdma-core and Linux promise, and aborts if it does not
// hold. Every mode is correct but the last two.
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rsocket.h>

#include "pair.h"

#define PROMISED(condition) ((condition) ? (void)0 : (fputs("broken: " #condition "\n", stderr), abort()))

static void fill(void) {
  resolve();
  equip(&client);
  while (post_receive(&client) == 0) continue;
}

static void use_reported_depth(void) {
  resolve();
  equip(&client);
  struct ibv_qp_attr attributes;
  struct ibv_qp_init_attr initial;
  REQUIRE(ibv_query_qp(client.id->qp, &attributes, IBV_QP_CAP, &initial) == 0);
  for (unsigned count = 0; count < attributes.cap.max_recv_wr; ++count) PROMISED(post_receive(&client) == 0);
}

static void free_if_unused(void) {
  resolve();
  equip(&client);
  PROMISED(ibv_destroy_cq(client.cq) == EBUSY);
}

static void get_nothing(void) {
  REQUIRE((client.events = rdma_create_event_channel()) != NULL);
  fcntl(client.events->fd, F_SETFL, O_NONBLOCK);
  struct rdma_cm_event* event = NULL;
  PROMISED(rdma_get_cm_event(client.events, &event) != 0 && errno == EAGAIN);
}

static void get_when_readable(void) {
  start_resolving();
  fcntl(client.events->fd, F_SETFL, O_NONBLOCK);
  PROMISED(poll(&(struct pollfd){client.events->fd, POLLIN, 0}, 1, -1) == 1);
  next_event(&client);
}

static void poll_after_one_event(void) {
  REQUIRE(connect_pair() == RDMA_CM_EVENT_ESTABLISHED);
  REQUIRE(ibv_req_notify_cq(client.cq, 0) == 0 && post_write() == 0);
  struct ibv_cq* cq = NULL;
  void* context = NULL;
  PROMISED(ibv_get_cq_event(client.notices, &cq, &context) == 0);
  ibv_ack_cq_events(cq, 1);
  struct ibv_wc completion;
  const int polled = ibv_poll_cq(cq, 1, &completion);
  PROMISED(polled != 0);
}

static void drain(void) {
  REQUIRE(connect_pair() == RDMA_CM_EVENT_ESTABLISHED);
  rdma_disconnect(client.id);
  struct ibv_wc completion;
  while (ibv_poll_cq(client.cq, 1, &completion) == 0) usleep(1000);
}

static void stay_unflushed(void) {
  if (connect_pair() == RDMA_CM_EVENT_ESTABLISHED) {
    REQUIRE(post_receive(&client) == 0 && next_event(&client) == RDMA_CM_EVENT_DISCONNECTED);
  }
  struct ibv_qp_attr attributes;
  struct ibv_qp_init_attr initial;
  REQUIRE(ibv_query_qp(client.id->qp, &attributes, IBV_QP_STATE, &initial) == 0);
  PROMISED(attributes.qp_state != IBV_QPS_ERR);
}

static void free_the_send_cq(void) {
  resolve();
  REQUIRE((client.cq = ibv_create_cq(client.id->verbs, 8, NULL, NULL, 0)) != NULL);
  struct ibv_qp_init_attr wanted = {.recv_cq = client.cq, .cap = {8, 8, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  REQUIRE(rdma_create_qp(client.id, NULL, &wanted) == 0);
  rdma_destroy_qp(client.id);
  PROMISED(ibv_destroy_cq(client.id->send_cq) == 0 &&
           ibv_destroy_comp_channel(client.id->send_cq_channel) == 0);
}

// Every other region comes from libibverbs directly, as one from a vendor's constructor would.
static void register_unseen(void) {
  resolve();
  equip(&client);
  struct ibv_mr* (*unseen)(struct ibv_pd*, void*, size_t, int) = NULL;
  *(void**)&unseen = dlsym(dlmopen(LM_ID_BASE, "libibverbs.so.1", RTLD_NOW), "ibv_reg_mr");
  for (int round = 0; round < 40; ++round) {
    struct ibv_mr* mr =
        round % 2 == 0 ? ibv_reg_mr(client.pd, memory, 64, 0) : unseen(client.pd, memory, 64, 0);
    PROMISED(mr != NULL && ibv_dereg_mr(mr) == 0);
  }
}

static void resolve_synchronously(void) {
  REQUIRE(rdma_create_id(NULL, &client.id, NULL, RDMA_PS_TCP) == 0);
  REQUIRE(rdma_resolve_addr(client.id, NULL, (struct sockaddr*)&target, 20000) == 0);
}

static void* receive_a_byte(void* listening) {
  const int accepted = raccept(*(int*)listening, NULL, NULL);
  char byte = 0;
  PROMISED(accepted >= 0 && rrecv(accepted, &byte, 1, 0) == 1);
  rclose(accepted);
  return NULL;
}

static void use_rsockets(void) {
  int listening = rsocket(AF_INET, SOCK_STREAM, 0);
  REQUIRE(rbind(listening, (struct sockaddr*)&target, sizeof target) == 0 && rlisten(listening, 1) == 0);
  pthread_t receiver;
  pthread_create(&receiver, NULL, receive_a_byte, &listening);
  const int sending = rsocket(AF_INET, SOCK_STREAM, 0);
  REQUIRE(rconnect(sending, (struct sockaddr*)&target, sizeof target) == 0 && rsend(sending, "!", 1, 0) == 1);
  rclose(sending);
  pthread_join(receiver, NULL);
  rclose(listening);
}

static void overrun(void) {
  resolve();
  const struct ibv_qp_cap given = equip(&client);
  for (unsigned count = 0; count <= given.max_recv_wr; ++count) PROMISED(post_receive(&client) == 0);
}

static void ignore_busy(void) {
  free_if_unused();
  client.cq = NULL;
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } modes[] = {{"fill", fill},
               {"capacity", use_reported_depth},
               {"busy", free_if_unused},
               {"nonblocking", get_nothing},
               {"wake", get_when_readable},
               {"one-event", poll_after_one_event},
               {"drain", drain},
               {"unflushed", stay_unflushed},
               {"send-cq", free_the_send_cq},
               {"unseen-mr", register_unseen},
               {"sync", resolve_synchronously},
               {"rsocket", use_rsockets},
               {"overrun", overrun},
               {"ignore-busy", ignore_busy}};
  for (size_t index = 0; argc == 3 && index < sizeof modes / sizeof modes[0]; ++index) {
    if (strcmp(argv[1], modes[index].name) != 0) continue;
    aim_at(argv[2]);
    modes[index].run();
    return 0;
  }
  return 2;
}
