/* After https://github.com/apache/brpc/pull/3425
 * The client empties its receive CQ, then its send CQ, and arms both. It then looks again at the send CQ
 * alone. A reply that came between the last poll of the receive CQ and the arming raises no event, and is
 * never read.
 *
 * Shown by: at=ibv_get_cq_event,process=brpc_3425[2],delay=10ms
 * Shown by: at=ibv_req_notify_cq,process=brpc_3425[2],nth=3,delay=10ms
 * Finding: hang
 */
#include "common.h"

/* Each reply sets off the next request. */
static bool read_replies(struct link* l) {
  int found;
  while ((found = link_poll(l, l->cq)) > 0)
    if (l->posted < ROUNDS && !link_send(l)) return false;
  return found == 0;
}

static bool reap_sends(struct link* l) {
  int found;
  while ((found = link_poll(l, l->send_cq)) > 0) continue;
  return found == 0;
}

static bool on_wake(struct link* l) {
  if (!link_take_wakes(l) || !read_replies(l) || !reap_sends(l)) return false;
  if (ibv_req_notify_cq(l->cq, 0) || ibv_req_notify_cq(l->send_cq, 0)) return false;
  return (bug || read_replies(l)) && reap_sends(l);
}

static bool client(void) {
  struct link l = {.split = true};
  bool ok = client_connect(&l) && link_send(&l);
  while (ok && l.received < ROUNDS) ok = client_wait(&l, FOR_EVER) > 0 && on_wake(&l);
  return client_close(&l, ok);
}

int main(int argc, char** argv) {
  return run(argc, argv, plain_server, client, 1);
}
