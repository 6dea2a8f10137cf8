/* Connection code that the programs of this folder share. It has no planted bug.
 *
 * The parent process serves, and each client is a forked child. The server answers every message with one of
 * its own. Each side holds a pipe open for as long as it takes part, so nobody waits for a peer that has
 * left. */
#pragma once
#undef NDEBUG
#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* ROUNDS is below DEPTH, so no queue fills, and a receive is always left to be flushed. */
enum { ROUNDS = 4, DEPTH = 8, MAX_LINKS = 4, RESOLVE_MS = 2000, PATIENCE_MS = 110000, FOR_EVER = -1 };

static bool bug;
static struct sockaddr_in address = {.sin_family = AF_INET};
static struct rdma_conn_param parameters = {.retry_count = 6, .rnr_retry_count = 6};
static int peers_gone; /* Becomes ready when the whole other side has left. */
static int port_pipe[2], client_count;

/* A destroy that fails leaves its object whole, so it can be tried again. */
#define RELEASE(destroy, object) \
  for (int n = 0; (object) && n < 8 && destroy(object);) n++

struct link {
  struct rdma_cm_id* id;
  struct ibv_srq* srq; /* Set before link_build to borrow this SRQ and its PD. */
  bool split;          /* Set before link_build to give the sends a CQ of their own. */
  struct ibv_pd* pd;
  struct ibv_comp_channel* wake;
  struct ibv_cq *cq, *send_cq;
  struct ibv_mr* mr;
  char inbox[8], outbox[8];
  int posted, sent, received;
  bool muted;        /* The server's loop leaves its CQ alone. */
  _Atomic int state; /* For the program's own use. */
};

static inline bool unblock(int fd) {
  return fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) == 0;
}

/* Returns a bit for each ready descriptor, 0 on a timeout or -1. A negative descriptor is skipped. */
static inline int wait_for(const int* fds, int count, int ms) {
  struct pollfd set[MAX_LINKS + 3];
  int ready = 0;
  for (int i = 0; i < count; i++) set[i] = (struct pollfd){.fd = fds[i], .events = POLLIN};
  while (poll(set, (nfds_t)count, ms) < 0)
    if (errno != EINTR) return -1;
  for (int i = 0; i < count; i++) ready |= (set[i].revents != 0) << i;
  return ready;
}

static inline struct rdma_event_channel* channel_open(void) {
  struct rdma_event_channel* channel = rdma_create_event_channel();
  if (!channel || unblock(channel->fd)) return channel;
  rdma_destroy_event_channel(channel);
  return NULL;
}

/* Copies and acknowledges the next event, passing over ADDR_CHANGE. Returns 1, 0 if there is none, or -1. */
static inline int next_event(struct rdma_event_channel* channel, struct rdma_cm_event* copy) {
  do {
    struct rdma_cm_event* event;
    if (rdma_get_cm_event(channel, &event)) return errno == EAGAIN ? 0 : -1;
    *copy = *event;
    rdma_ack_cm_event(event);
  } while (copy->event == RDMA_CM_EVENT_ADDR_CHANGE);
  return 1;
}

static inline bool link_make_cq(struct link* l, struct ibv_cq** cq) {
  return (*cq = ibv_create_cq(l->id->verbs, 2 * DEPTH, NULL, l->wake, 0)) && !ibv_req_notify_cq(*cq, 0);
}

/* Gives l->id its queues. After a failure, link_strip releases what was made. */
static inline bool link_build(struct link* l) {
  if (!(l->pd = l->srq ? l->srq->pd : ibv_alloc_pd(l->id->verbs))) return false;
  if (!(l->wake = ibv_create_comp_channel(l->id->verbs)) || !unblock(l->wake->fd)) return false;
  if (!link_make_cq(l, &l->cq) || (l->split && !link_make_cq(l, &l->send_cq))) return false;
  if (!(l->mr = ibv_reg_mr(l->pd, l, sizeof *l, IBV_ACCESS_LOCAL_WRITE))) return false;
  struct ibv_qp_init_attr shape = {.qp_context = l, .recv_cq = l->cq, .srq = l->srq, .qp_type = IBV_QPT_RC};
  shape.send_cq = l->split ? l->send_cq : l->cq;
  shape.cap = (struct ibv_qp_cap){DEPTH, DEPTH, 1, 1, 0};
  if (rdma_create_qp(l->id, l->pd, &shape)) return false;
  for (int i = 0; i < DEPTH && !l->srq; i++)
    if (rdma_post_recv(l->id, NULL, l->inbox, sizeof l->inbox, l->mr)) return false;
  return true;
}

/* Releases everything but the id. */
static inline void link_strip(struct link* l) {
  if (l->id && l->id->qp) rdma_destroy_qp(l->id);
  RELEASE(ibv_dereg_mr, l->mr);
  RELEASE(ibv_destroy_cq, l->send_cq);
  RELEASE(ibv_destroy_cq, l->cq);
  RELEASE(ibv_destroy_comp_channel, l->wake);
  if (!l->srq) RELEASE(ibv_dealloc_pd, l->pd);
}

static inline bool link_send(struct link* l) {
  if (rdma_post_send(l->id, NULL, l->outbox, sizeof l->outbox, l->mr, IBV_SEND_SIGNALED)) return false;
  l->posted++;
  return true;
}

/* Takes every notification that is waiting. */
static inline bool link_take_wakes(struct link* l) {
  void* context;
  for (struct ibv_cq* cq; ibv_get_cq_event(l->wake, &cq, &context) == 0;) ibv_ack_cq_events(cq, 1);
  return errno == EAGAIN;
}

/* Counts one completion. Returns 1, 0 if the CQ is empty, or -1 if the link is broken. */
static inline int link_poll(struct link* l, struct ibv_cq* cq) {
  struct ibv_wc done;
  int found = ibv_poll_cq(cq, 1, &done);
  if (found <= 0 || done.status != IBV_WC_SUCCESS) return found == 0 ? 0 : -1;
  ++*(done.opcode & IBV_WC_RECV ? &l->received : &l->sent);
  return 1;
}

/* Arms and empties the CQ of a link that has only one. False if the link is broken. */
static inline bool link_drain(struct link* l) {
  if (!link_take_wakes(l) || ibv_req_notify_cq(l->cq, 0)) return false;
  int found;
  while ((found = link_poll(l, l->cq)) > 0) continue;
  return found == 0;
}

static inline bool link_answer(struct link* l) {
  while (l->posted < l->received)
    if (!link_send(l)) return false;
  return true;
}

static inline bool client_expect(struct link* l, enum rdma_cm_event_type wanted) {
  struct rdma_cm_event event;
  int found = 0;
  while (found == 0) {
    int ready = wait_for((int[]){l->id->channel->fd, peers_gone}, 2, PATIENCE_MS);
    if (ready <= 0 || !(ready & 1)) return false;
    found = next_event(l->id->channel, &event);
  }
  return found > 0 && event.event == wanted;
}

/* Makes an id on a channel of its own. client_close follows, whatever the result. */
static inline bool client_open(struct link* l) {
  struct rdma_event_channel* channel = channel_open();
  if (channel && rdma_create_id(channel, &l->id, l, RDMA_PS_TCP)) rdma_destroy_event_channel(channel);
  return l->id != NULL;
}

static inline bool client_connect(struct link* l) {
  return client_open(l) && !rdma_resolve_addr(l->id, NULL, (struct sockaddr*)&address, RESOLVE_MS) &&
         client_expect(l, RDMA_CM_EVENT_ADDR_RESOLVED) && !rdma_resolve_route(l->id, RESOLVE_MS) &&
         client_expect(l, RDMA_CM_EVENT_ROUTE_RESOLVED) && link_build(l) &&
         !rdma_connect(l->id, &parameters) && client_expect(l, RDMA_CM_EVENT_ESTABLISHED);
}

/* Returns 1 when the CQ wants attention, 0 on a timeout, or -1 when the connection has ended. */
static inline int client_wait(struct link* l, int ms) {
  for (;;) {
    struct rdma_cm_event event;
    int ready = wait_for((int[]){l->wake->fd, l->id->channel->fd, peers_gone}, 3, ms);
    if (ready <= 0) return ready;
    if (ready & 1) return 1;
    if (!(ready & 2) || next_event(l->id->channel, &event)) return -1;
  }
}

static inline bool client_talk(struct link* l) {
  while (l->received < ROUNDS) {
    if (l->posted == l->received && !link_send(l)) return false;
    if (client_wait(l, PATIENCE_MS) <= 0 || !link_drain(l)) return false;
  }
  return true;
}

/* Disconnects in good order if all went well, frees the link, and returns ok. */
static inline bool client_close(struct link* l, bool ok) {
  if (!l->id) return false;
  struct rdma_event_channel* channel = l->id->channel;
  if (ok && rdma_disconnect(l->id) == 0) client_expect(l, RDMA_CM_EVENT_DISCONNECTED);
  link_strip(l);
  RELEASE(rdma_destroy_id, l->id);
  rdma_destroy_event_channel(channel);
  return ok;
}

static inline bool plain_client(void) {
  struct link l = {0};
  return client_close(&l, client_connect(&l) && client_talk(&l));
}

/* A hook that is left null gets the plain behaviour. A connection that breaks is its client's failure to
 * report. */
struct server {
  struct rdma_event_channel* channel;
  struct rdma_cm_id* listener;
  struct ibv_srq* srq;
  struct link* links[MAX_LINKS];
  bool stop, failed;
  void (*on_event)(struct server*, const struct rdma_cm_event*);
  void (*on_cq)(struct server*, struct link*);
  void (*on_mail)(struct server*); /* Called when mail_fd is ready. */
  void (*after_round)(struct server*);
  int mail_fd;
};

/* Binds the listener, listens, and tells the clients the port. */
static inline bool server_announce(struct server* s) {
  if (rdma_bind_addr(s->listener, (struct sockaddr*)&address) || rdma_listen(s->listener, MAX_LINKS))
    return false;
  in_port_t port = rdma_get_src_port(s->listener);
  for (int i = 0; i < client_count; i++)
    if (write(port_pipe[1], &port, sizeof port) != sizeof port) return false;
  return true;
}

static inline bool server_listen(struct server* s) {
  return (s->channel = channel_open()) && !rdma_create_id(s->channel, &s->listener, NULL, RDMA_PS_TCP) &&
         server_announce(s);
}

/* The place of a link in the table, or null. With a null link, a free place. */
static inline struct link** server_slot(struct server* s, const struct link* l) {
  for (int i = 0; i < MAX_LINKS; i++)
    if (s->links[i] == l) return &s->links[i];
  return NULL;
}

static inline void server_drop(struct server* s, struct link* l) {
  struct link** slot = server_slot(s, l);
  if (slot) *slot = NULL;
  link_strip(l);
  RELEASE(rdma_destroy_id, l->id);
  free(l);
}

/* Accepts a request and enters its link in the table, or rejects it and returns null. */
static inline struct link* server_accept(struct server* s, struct rdma_cm_id* id) {
  struct link** slot = server_slot(s, NULL);
  struct link* l = slot ? malloc(sizeof *l) : NULL;
  if (l) {
    *l = (struct link){.id = id, .srq = s->srq};
    id->context = l;
    if (link_build(l) && !rdma_accept(id, &parameters)) return *slot = l;
    link_strip(l);
    free(l);
  }
  rdma_reject(id, NULL, 0);
  RELEASE(rdma_destroy_id, id);
  return NULL;
}

static inline void server_event(struct server* s, const struct rdma_cm_event* event) {
  if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
    server_accept(s, event->id);
  else if (event->id == s->listener)
    s->stop = s->failed = true;
  else if (event->event != RDMA_CM_EVENT_ESTABLISHED)
    server_drop(s, event->id->context);
}

static inline void server_cq(struct server* s, struct link* l) {
  if (!link_drain(l) || !link_answer(l)) server_drop(s, l);
}

/* Serves until the clients have left and nothing else is ready, or until told to stop. */
static inline bool server_run(struct server* s) {
  enum { EVENTS = MAX_LINKS, MAIL, GONE, COUNT };
  while (!s->stop) {
    int fds[COUNT] = {[EVENTS] = s->channel->fd, [MAIL] = s->on_mail ? s->mail_fd : -1, [GONE] = peers_gone};
    for (int i = 0; i < MAX_LINKS; i++)
      fds[i] = s->links[i] && !s->links[i]->muted ? s->links[i]->wake->fd : -1;
    int ready = wait_for(fds, COUNT, FOR_EVER), found = 0;
    if (ready < 0) return false;
    if (ready == 1 << GONE) break;
    struct rdma_cm_event event;
    while (ready & 1 << EVENTS && !s->stop && (found = next_event(s->channel, &event)) > 0)
      (s->on_event ? s->on_event : server_event)(s, &event);
    if (found < 0) return false;
    for (int i = 0; i < MAX_LINKS; i++)
      if (ready & 1 << i && s->links[i] && !s->links[i]->muted)
        (s->on_cq ? s->on_cq : server_cq)(s, s->links[i]);
    if (s->on_mail && ready & 1 << MAIL) s->on_mail(s);
    if (s->after_round) s->after_round(s);
  }
  return !s->failed;
}

/* Frees whatever the server still has, and returns ok. */
static inline bool server_close(struct server* s, bool ok) {
  for (int i = 0; i < MAX_LINKS; i++)
    if (s->links[i]) server_drop(s, s->links[i]);
  RELEASE(rdma_destroy_id, s->listener);
  if (s->channel) rdma_destroy_event_channel(s->channel);
  return ok;
}

static inline bool plain_server(void) {
  struct server s = {0};
  return server_close(&s, server_listen(&s) && server_run(&s));
}

/* The whole of a program's main: 0 if the server and every client succeeded, 1 if one gave up, 2 for bad
 * usage. */
static inline int run(int argc, char** argv, bool (*server)(void), bool (*client)(void), int clients) {
  if (argc != 3 || (!(bug = !strcmp(argv[1], "bug")) && strcmp(argv[1], "mended") != 0) ||
      inet_pton(AF_INET, argv[2], &address.sin_addr) != 1) {
    fprintf(stderr, "usage: %s bug|mended ADDRESS\n", argv[0]);
    return 2;
  }
  int server_alive[2], clients_alive[2], status;
  if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || pipe(port_pipe) || pipe(server_alive) || pipe(clients_alive))
    return 1;
  for (pid_t child; client_count < clients && (child = fork()) >= 0; client_count++) {
    if (child) continue;
    close(port_pipe[1]);
    close(server_alive[1]);
    peers_gone = server_alive[0];
    exit(read(port_pipe[0], &address.sin_port, sizeof address.sin_port) != sizeof address.sin_port ||
         !client());
  }
  close(clients_alive[1]);
  peers_gone = clients_alive[0];
  bool ok = client_count == clients && server();
  close(port_pipe[1]);
  close(server_alive[1]);
  while (wait(&status) > 0) ok = ok && status == 0;
  return !ok;
}
