/* After https://github.com/linux-rdma/perftest/pull/60
 * The client's connect loop acknowledges an event only once it has been handled with success. An error event
 * therefore stays unacknowledged, and the rdma_destroy_id of the clean-up waits for it for ever.
 *
 * Shown by: at=ROUTE_RESOLVED,become=ROUTE_ERROR
 * Finding: hang
 */
#include "common.h"

static bool advance(struct link* l, enum rdma_cm_event_type type, bool* connected) {
  switch (type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      return rdma_resolve_route(l->id, RESOLVE_MS) == 0;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      return link_build(l) && rdma_connect(l->id, &parameters) == 0;
    case RDMA_CM_EVENT_ESTABLISHED:
      *connected = true;
      return true;
    default:
      return type == RDMA_CM_EVENT_ADDR_CHANGE;
  }
}

static bool establish(struct link* l) {
  if (rdma_resolve_addr(l->id, NULL, (struct sockaddr*)&address, RESOLVE_MS)) return false;
  for (bool connected = false; !connected;) {
    struct rdma_cm_event* event;
    int ready = wait_for((int[]){l->id->channel->fd, peers_gone}, 2, PATIENCE_MS);
    if (ready <= 0 || !(ready & 1)) return false;
    if (rdma_get_cm_event(l->id->channel, &event)) {
      if (errno == EAGAIN) continue;
      return false;
    }
    bool handled = advance(l, event->event, &connected);
    if (handled || !bug) rdma_ack_cm_event(event);
    if (!handled) return false;
  }
  return true;
}

static bool client(void) {
  struct link l = {0};
  return client_close(&l, client_open(&l) && establish(&l) && client_talk(&l));
}

int main(int argc, char** argv) {
  return run(argc, argv, plain_server, client, 1);
}
