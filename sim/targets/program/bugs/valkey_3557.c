/* After https://github.com/valkey-io/valkey/pull/3557
 * The server's listen function has one error label, which frees what has been made so far. When the listening
 * id cannot be created, it returns without going there, and the event channel is lost.
 *
 * Shown by: at=rdma_create_id,process=valkey_3557[1],fail=ENOMEM
 * Finding: leak
 */
#include "common.h"

/* After a failure the server owns nothing. */
static bool start(struct server* s) {
  struct rdma_event_channel* channel = channel_open();
  if (!channel) return false;
  if (rdma_create_id(channel, &s->listener, NULL, RDMA_PS_TCP)) {
    if (bug) return false;
    goto undo;
  }
  if (!server_announce(s)) goto undo;
  s->channel = channel;
  return true;

undo:
  RELEASE(rdma_destroy_id, s->listener);
  rdma_destroy_event_channel(channel);
  return false;
}

static bool server(void) {
  struct server s = {0};
  return start(&s) && server_close(&s, server_run(&s));
}

int main(int argc, char** argv) {
  return run(argc, argv, server, plain_client, 1);
}
