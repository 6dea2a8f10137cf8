/* patient server|client ADDRESS: three requests and their replies. The client resolves an address again when
 * that fails, and gives up on anything else. Each end says what it has noticed.
 *
 * deaf-server arms its CQ only once, endless-client has no timeout, and spinning-client never sleeps. */
#include <arpa/inet.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { rounds = 3 };

static struct rdma_event_channel* channel;
static struct rdma_cm_id* id;
static struct ibv_comp_channel* wakes;
static struct ibv_cq* cq;
static struct rdma_conn_param parameters = {.retry_count = 4, .rnr_retry_count = 6};
static bool deaf;
static bool spinning;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void give_up(const char* why) {
  printf("giving up: %s\n", why);
  exit(1);
}

static enum rdma_cm_event_type next_event(void) {
  struct rdma_cm_event* event = NULL;
  if (rdma_get_cm_event(channel, &event)) give_up("no event");
  const enum rdma_cm_event_type type = event->event;
  if (type == RDMA_CM_EVENT_CONNECT_REQUEST) id = event->id;
  rdma_ack_cm_event(event);
  return type;
}

static void build(void) {
  unsigned char exponent = 18; /* A second for each try. */
  rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &exponent, 1);
  struct ibv_pd* pd = ibv_alloc_pd(id->verbs);
  if (!pd || !(wakes = ibv_create_comp_channel(id->verbs))) give_up("no PD or channel");
  if (!(cq = ibv_create_cq(id->verbs, 16, NULL, wakes, 0)) || ibv_req_notify_cq(cq, 0)) give_up("no CQ");
  struct ibv_qp_init_attr wanted = {.send_cq = cq, .recv_cq = cq, .cap = {8, 8, 1, 1}, .qp_type = IBV_QPT_RC};
  if (rdma_create_qp(id, pd, &wanted)) give_up("no QP");
  struct ibv_recv_wr empty = {0}, *bad = NULL;
  for (int round = 0; round < rounds; ++round)
    if (ibv_post_recv(id->qp, &empty, &bad)) give_up("cannot receive");
}

static void send_one(void) {
  struct ibv_send_wr empty = {.opcode = IBV_WR_SEND}, *bad = NULL;
  if (ibv_post_send(id->qp, &empty, &bad)) give_up("cannot send");
}

/* False if the peer has left instead. */
static bool receive_one(int milliseconds) {
  for (struct ibv_wc done;;) {
    pthread_mutex_lock(&lock);
    const int count = ibv_poll_cq(cq, 1, &done);
    pthread_mutex_unlock(&lock);
    if (count < 0) give_up("cannot poll");
    if (count > 0 && done.status != IBV_WC_SUCCESS) give_up(ibv_wc_status_str(done.status));
    if (count > 0) return true;
    if (spinning) continue;
    struct pollfd both[] = {{wakes->fd, POLLIN, 0}, {channel->fd, POLLIN, 0}};
    if (poll(both, 2, milliseconds) == 0) give_up("no reply");
    if (both[0].revents) {
      void* context = NULL;
      if (ibv_get_cq_event(wakes, &cq, &context)) give_up("no CQ event");
      ibv_ack_cq_events(cq, 1);
      if (!deaf && ibv_req_notify_cq(cq, 0)) give_up("cannot arm");
    } else if (next_event() != RDMA_CM_EVENT_ESTABLISHED) {
      return false;
    }
  }
}

static void serve(struct sockaddr* address) {
  if (rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) || rdma_bind_addr(id, address) || rdma_listen(id, 1))
    give_up("cannot listen");
  if (next_event() != RDMA_CM_EVENT_CONNECT_REQUEST) give_up("no request");
  build();
  if (rdma_accept(id, &parameters)) give_up("cannot accept");
  while (receive_one(-1)) send_one();
  puts("the client has left");
}

static void ask(struct sockaddr* address, int milliseconds) {
  for (int tries = 1;; ++tries) {
    if (rdma_create_id(channel, &id, NULL, RDMA_PS_TCP)) give_up("no id");
    if (!rdma_resolve_addr(id, NULL, address, 2000) && next_event() == RDMA_CM_EVENT_ADDR_RESOLVED) break;
    if (tries == 24) give_up("no address");
    puts("trying again");
    rdma_destroy_id(id);
    usleep(500000);
  }
  if (rdma_resolve_route(id, 2000) || next_event() != RDMA_CM_EVENT_ROUTE_RESOLVED) give_up("no route");
  build();
  if (rdma_connect(id, &parameters) || next_event() != RDMA_CM_EVENT_ESTABLISHED) give_up("cannot connect");
  for (int round = 0; round < rounds; ++round) {
    usleep(100000);
    send_one();
    if (!receive_one(milliseconds)) give_up("the server has left");
  }
  printf("%d replies\n", rounds);
}

/* As a server's own crash report does. */
static void report_and_die(int number) {
  signal(number, SIG_DFL);
  abort();
}

int main(int argc, char** argv) {
  setvbuf(stdout, NULL, _IONBF, 0);
  alarm(5); /* A watchdog for the start. */
  for (int step = 0; step < 10; ++step) usleep(10);
  alarm(0);
  if (!(channel = rdma_create_event_channel())) give_up("no channel");
  if (argc == 2) {
    if (strstr(argv[1], "if-refused") && !rdma_create_id(channel, &id, NULL, RDMA_PS_TCP)) return 0;
    signal(SIGSEGV, report_and_die);
    printf("crashing at %llu\n", __builtin_ia32_rdtsc());
    return id->port_num; /* NOLINT(clang-analyzer-core.NullDereference) */
  }
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(7471)};
  if (argc != 3 || inet_pton(AF_INET, argv[2], &address.sin_addr) != 1) return 2;
  deaf = strstr(argv[1], "deaf");
  spinning = strstr(argv[1], "spinning");
  if (strstr(argv[1], "server"))
    serve((struct sockaddr*)&address);
  else
    ask((struct sockaddr*)&address, strstr(argv[1], "endless") ? -1 : 15000);
  return 0;
}
