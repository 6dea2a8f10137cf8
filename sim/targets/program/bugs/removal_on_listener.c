/* The server's handler of DEVICE_REMOVAL follows the id's context to a connection. The listener is told of
 * the removal as well, and its context is null.
 *
 * Shown by: at=ESTABLISHED,process=removal_on_listener[1],become=DEVICE_REMOVAL
 * Finding: crash
 */
#include "common.h"

static void on_event(struct server* s, const struct rdma_cm_event* event) {
  if (event->event != RDMA_CM_EVENT_DEVICE_REMOVAL || (!bug && event->id == s->listener)) {
    server_event(s, event);
    return;
  }
  struct link* l = event->id->context;
  fprintf(stderr, "a connection lost its device after %d requests\n", l->received);
  server_drop(s, l);
}

static bool server(void) {
  struct server s = {.on_event = on_event};
  return server_close(&s, server_listen(&s) && server_run(&s));
}

int main(int argc, char** argv) {
  return run(argc, argv, server, plain_client, 1);
}
