/* After https://github.com/ofiwg/libfabric/pull/12378
 * A failed completion shuts an endpoint down and marks it so. The handler of CM errors asserts that the
 * endpoint is not yet down, which is false when the CQ and the CM both report one failure and the CQ is
 * first.
 *
 * Shown by: at=rdma_accept,raise=QP_ERROR
 * Shown by: at=ESTABLISHED,process=libfabric_12378[1],become=CONNECT_ERROR
 * Finding: crash
 */
#include "common.h"

enum { ACCEPTING, CONNECTED, DOWN };

/* An endpoint that is shut down is freed at its next CM event. */
static void on_cq(struct server* s, struct link* l) {
  if (link_drain(l) && link_answer(l)) return;
  bool connected = l->state == CONNECTED;
  l->state = DOWN;
  l->muted = true;
  if (connected && rdma_disconnect(l->id)) server_drop(s, l);
}

static void on_event(struct server* s, const struct rdma_cm_event* event) {
  struct link* l = event->id->context;
  switch (event->event) {
    case RDMA_CM_EVENT_ESTABLISHED:
      if (l->state == DOWN)
        server_drop(s, l);
      else
        l->state = CONNECTED;
      break;
    case RDMA_CM_EVENT_CONNECT_ERROR:
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_REJECTED:
      if (bug) assert(l->state != DOWN);
      server_drop(s, l);
      break;
    default:
      server_event(s, event);
  }
}

static bool server(void) {
  struct server s = {.on_event = on_event, .on_cq = on_cq};
  return server_close(&s, server_listen(&s) && server_run(&s));
}

int main(int argc, char** argv) {
  return run(argc, argv, server, plain_client, 1);
}
