/* After https://github.com/meta-pytorch/torchcomms/pull/3252
 * The client frees a piece of work that has taken 30 s, while the transport's queue still points to it. If
 * the peer was only stalled, the late completion is written to freed memory. An assertion stands for the
 * corruption.
 *
 * Shown by: at=ibv_post_send,process=torchcomms_3252[1],nth=2,delay=40s
 * Finding: crash
 */
#include "common.h"

enum { WORK_MS = 30000 };

struct work {
  int serial;
  bool done;
};

static struct work* in_flight[ROUNDS]; /* The transport's queue, in the order of posting. */
static int completed;

static bool progress(struct link* l) {
  if (!link_drain(l)) return false;
  for (; completed < l->received; completed++) {
    struct work* work = in_flight[completed];
    if (!work) continue;
    assert(work->serial == completed && "the work has been freed");
    work->done = true;
  }
  return true;
}

/* Work that times out is given up, and the connection goes on. */
static bool transfer(struct link* l, int serial) {
  struct work* work = malloc(sizeof *work);
  if (!work) return false;
  *work = (struct work){.serial = serial};
  in_flight[serial] = work;
  int ready = link_send(l) ? 1 : -1;
  while (ready > 0 && !work->done)
    if ((ready = client_wait(l, WORK_MS)) > 0 && !progress(l)) ready = -1;
  if (ready == 0) fprintf(stderr, "transfer %d timed out\n", serial);
  if (!bug) in_flight[serial] = NULL;
  free(work);
  return ready >= 0;
}

static bool client(void) {
  struct link l = {0};
  bool ok = client_connect(&l);
  for (int serial = 0; ok && serial < ROUNDS; serial++) ok = transfer(&l, serial);
  return client_close(&l, ok);
}

int main(int argc, char** argv) {
  return run(argc, argv, plain_server, client, 1);
}
