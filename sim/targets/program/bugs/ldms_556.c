/* After https://github.com/ovis-hpc/ldms/pull/556
 * The server frees an endpoint on DISCONNECTED, and destroys its id later. The id's context still points to
 * the endpoint, so a TIMEWAIT_EXIT in between is handled on freed memory. An assertion stands for that
 * access.
 *
 * Shown by: at=DISCONNECTED,process=ldms_556[1],become=TIMEWAIT_EXIT
 * Finding: crash
 */
#include "common.h"

static struct rdma_cm_id* retired; /* Destroyed when the next one takes its place, or at the end. */

static void retire(struct server* s, struct link* l) {
  RELEASE(rdma_destroy_id, retired);
  retired = l->id;
  link_strip(l);
  *server_slot(s, l) = NULL;
  free(l);
}

static void on_event(struct server* s, const struct rdma_cm_event* event) {
  if (event->id == retired && !(bug && event->event == RDMA_CM_EVENT_TIMEWAIT_EXIT)) return;
  if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST || event->id == s->listener) {
    server_event(s, event);
    return;
  }
  struct link* l = event->id->context;
  assert(server_slot(s, l) && "the endpoint has been freed");
  if (event->event == RDMA_CM_EVENT_DISCONNECTED && rdma_disconnect(l->id) == 0)
    retire(s, l);
  else
    server_event(s, event);
}

static bool server(void) {
  struct server s = {.on_event = on_event};
  bool ok = server_listen(&s) && server_run(&s);
  RELEASE(rdma_destroy_id, retired);
  return server_close(&s, ok);
}

int main(int argc, char** argv) {
  return run(argc, argv, server, plain_client, 1);
}
