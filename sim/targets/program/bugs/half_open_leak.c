/* A connection enters the server's table only when it is established, and bad news frees only what the table
 * holds. So a handshake that fails after the accept costs an id, a QP and all that goes with them.
 *
 * Shown by: at=ESTABLISHED,process=half_open_leak[1],become=CONNECT_ERROR
 * Finding: leak
 */
#include "common.h"

static struct link* opening; /* Accepted, with no verdict yet. There is one client. */

static void on_event(struct server* s, const struct rdma_cm_event* event) {
  if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    if ((opening = server_accept(s, event->id))) *server_slot(s, opening) = NULL;
    return;
  }
  if (event->id == s->listener) {
    server_event(s, event);
    return;
  }
  struct link* l = event->id->context;
  opening = NULL;
  if (event->event == RDMA_CM_EVENT_ESTABLISHED)
    *server_slot(s, NULL) = l;
  else if (server_slot(s, l) || !bug)
    server_drop(s, l);
}

static bool server(void) {
  struct server s = {.on_event = on_event};
  bool ok = server_listen(&s) && server_run(&s);
  if (opening) server_drop(&s, opening);
  return server_close(&s, ok);
}

int main(int argc, char** argv) {
  return run(argc, argv, server, plain_client, 1);
}
