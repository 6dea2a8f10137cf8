/* After https://github.com/valkey-io/valkey/pull/3448
 * The server of three clients puts off replies and closes to a list, which it works through before it sleeps.
 * A connection that is closed and has a request in the same round is listed twice, and the first entry frees
 * it. An assertion stands for the second entry's access to freed memory.
 *
 * Shown by: at=ibv_post_send,process=valkey_3448[1],delay_after=1s
 * Shown by: at=send_completion,process=valkey_3448[3],nth=2,become=RETRY_EXC_ERR
 * Finding: crash
 */
#include "common.h"

enum { OPEN, CLOSED };

static struct link* pending[2 * MAX_LINKS];
static int pending_count;

static void defer(struct link* l) {
  for (int i = 0; i < pending_count && !bug; i++)
    if (pending[i] == l) return;
  pending[pending_count++] = l;
}

static void mark_closed(struct link* l) {
  if (l->state == CLOSED) return;
  l->state = CLOSED;
  defer(l);
}

static void on_event(struct server* s, const struct rdma_cm_event* event) {
  if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST || event->id == s->listener)
    server_event(s, event);
  else if (event->event != RDMA_CM_EVENT_ESTABLISHED)
    mark_closed(event->id->context);
}

static void on_cq(struct server* s, struct link* l) {
  (void)s;
  if (!link_drain(l))
    mark_closed(l);
  else if (l->posted < l->received)
    defer(l);
}

static void work_off(struct server* s) {
  for (int i = 0; i < pending_count; i++) {
    struct link* l = pending[i];
    assert(server_slot(s, l) && "the connection has been freed");
    if (l->state == CLOSED || !link_answer(l)) server_drop(s, l);
  }
  pending_count = 0;
}

static bool server(void) {
  struct server s = {.on_event = on_event, .on_cq = on_cq, .after_round = work_off};
  return server_close(&s, server_listen(&s) && server_run(&s));
}

int main(int argc, char** argv) {
  return run(argc, argv, server, plain_client, 3);
}
