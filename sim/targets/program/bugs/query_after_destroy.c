/* The server's data thread destroys the QP at the first flush. Its CM thread answers DISCONNECTED with a
 * disconnect, which causes that flush, and then asks for the QP's state without holding the data thread off.
 *
 * Shown by: at=ibv_query_qp,delay=10ms
 * Finding: use-after-destroy
 */
#include <pthread.h>
#include <sys/eventfd.h>

#include "common.h"

static struct link* served; /* Set while the data thread exists. There is one client. */
static pthread_t thread;
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static struct ibv_qp* _Atomic current_qp;
static int finished; /* An eventfd by which either thread ends the other. */

static void* data_thread(void* unused) {
  while (wait_for((int[]){served->wake->fd, finished}, 2, FOR_EVER) == 1)
    if (!link_drain(served) || !link_answer(served)) break;
  pthread_mutex_lock(&guard);
  current_qp = NULL;
  rdma_destroy_qp(served->id);
  pthread_mutex_unlock(&guard);
  eventfd_write(finished, 1);
  return unused;
}

static void say_goodbye(void) {
  struct ibv_qp_attr now;
  struct ibv_qp_init_attr shape;
  if (!bug) pthread_mutex_lock(&guard);
  struct ibv_qp* qp = current_qp;
  if (qp && rdma_disconnect(served->id) == 0 && ibv_query_qp(qp, &now, IBV_QP_STATE, &shape) == 0)
    printf("the client left the QP in state %d\n", now.qp_state);
  if (!bug) pthread_mutex_unlock(&guard);
}

static void on_event(struct server* s, const struct rdma_cm_event* event) {
  if (served) {
    if (event->event == RDMA_CM_EVENT_DISCONNECTED) say_goodbye();
    s->stop = true;
  } else if (event->event == RDMA_CM_EVENT_ESTABLISHED) {
    served = event->id->context;
    served->muted = true;
    current_qp = served->id->qp;
    if (pthread_create(&thread, NULL, data_thread, NULL) == 0) return;
    served = NULL;
    s->stop = s->failed = true;
  } else {
    server_event(s, event);
  }
}

static void on_finished(struct server* s) {
  s->stop = true;
}

static bool server(void) {
  if ((finished = eventfd(0, 0)) < 0) return false;
  struct server s = {.on_event = on_event, .on_mail = on_finished, .mail_fd = finished};
  bool ok = server_listen(&s) && server_run(&s);
  eventfd_write(finished, 1);
  if (served) pthread_join(thread, NULL);
  return server_close(&s, ok);
}

int main(int argc, char** argv) {
  return run(argc, argv, server, plain_client, 1);
}
