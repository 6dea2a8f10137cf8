/* After https://github.com/spdk/spdk/issues/858
 * A connection on an SRQ is freed once it is closing and its last WQE is reached. The thread for asynchronous
 * events sets that flag itself, and then mails the main thread, which may see the flag first and free the
 * connection before it reads the mail. An assertion stands for the second free.
 *
 * Shown by: at=rdma_disconnect,process=spdk_858[1],delay_after=10ms
 * Finding: crash
 */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "common.h"

enum { CLOSING = 1, LAST_WQE = 2 };

static struct ibv_pd* pd;
static struct ibv_mr* mr;
static char shared_inbox[8];
static int mail[2], quit;

/* A QP, and so its link, outlives each of its events that is not yet acknowledged. */
static void* async_thread(void* argument) {
  struct ibv_context* device = argument;
  while (wait_for((int[]){device->async_fd, quit}, 2, FOR_EVER) == 1) {
    struct ibv_async_event event;
    if (ibv_get_async_event(device, &event)) {
      if (errno == EAGAIN) continue;
      break;
    }
    if (event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED) {
      struct link* l = event.element.qp->qp_context;
      if (bug) l->state |= LAST_WQE;
      if (write(mail[1], &event.element.qp->qp_num, sizeof(uint32_t)) < 0) perror("write");
    }
    ibv_ack_async_event(&event);
  }
  return NULL;
}

/* Some devices never report the last WQE. Their connections stay until the server closes. */
static void wind_down(struct server* s, struct link* l) {
  l->muted = true;
  bool stuck = !(atomic_fetch_or(&l->state, CLOSING) & CLOSING) && rdma_disconnect(l->id);
  if (stuck || l->state & LAST_WQE) server_drop(s, l);
}

static void on_mail(struct server* s) {
  uint32_t number;
  struct link* l = NULL;
  if (read(mail[0], &number, sizeof number) != sizeof number) return;
  for (int i = 0; i < MAX_LINKS; i++)
    if (s->links[i] && s->links[i]->id->qp->qp_num == number) l = s->links[i];
  if (bug) assert(l && "the connection has been freed");
  if (!l) return;
  l->state |= LAST_WQE;
  wind_down(s, l);
}

static void on_cq(struct server* s, struct link* l) {
  if (!link_drain(l) || !link_answer(l)) wind_down(s, l);
}

static void on_event(struct server* s, const struct rdma_cm_event* event) {
  struct link* l = event->id->context;
  if (event->event == RDMA_CM_EVENT_DISCONNECTED)
    wind_down(s, l);
  else if (event->event == RDMA_CM_EVENT_ESTABLISHED && l->state & CLOSING)
    server_drop(s, l); /* The disconnect came too early to reach the client. */
  else
    server_event(s, event);
}

static bool share_receives(struct server* s, struct ibv_context* device) {
  struct ibv_srq_init_attr shape = {.attr = {.max_wr = DEPTH, .max_sge = 1}};
  if (!device || !unblock(device->async_fd) || !(pd = ibv_alloc_pd(device))) return false;
  if (!(mr = ibv_reg_mr(pd, shared_inbox, sizeof shared_inbox, IBV_ACCESS_LOCAL_WRITE))) return false;
  if (!(s->srq = ibv_create_srq(pd, &shape))) return false;
  struct ibv_sge piece = {(uintptr_t)shared_inbox, sizeof shared_inbox, mr->lkey};
  struct ibv_recv_wr request = {.sg_list = &piece, .num_sge = 1}, *refused;
  for (int i = 0; i < DEPTH; i++)
    if (ibv_post_srq_recv(s->srq, &request, &refused)) return false;
  return true;
}

static bool server(void) {
  if (pipe(mail) || (quit = eventfd(0, 0)) < 0) return false;
  struct server s = {.on_event = on_event, .on_cq = on_cq, .on_mail = on_mail, .mail_fd = mail[0]};
  pthread_t thread;
  bool ok = server_listen(&s) && share_receives(&s, s.listener->verbs) &&
            pthread_create(&thread, NULL, async_thread, s.listener->verbs) == 0;
  if (ok) {
    ok = server_run(&s);
    eventfd_write(quit, 1);
    pthread_join(thread, NULL);
  }
  /* The listener goes last, since the device may be closed with its last id. */
  for (int i = 0; i < MAX_LINKS; i++)
    if (s.links[i]) server_drop(&s, s.links[i]);
  RELEASE(ibv_destroy_srq, s.srq);
  RELEASE(ibv_dereg_mr, mr);
  RELEASE(ibv_dealloc_pd, pd);
  return server_close(&s, ok);
}

int main(int argc, char** argv) {
  return run(argc, argv, server, plain_client, 1);
}
