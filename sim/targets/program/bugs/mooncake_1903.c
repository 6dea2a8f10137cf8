/* After https://github.com/kvcache-ai/Mooncake/pull/1903
 * A worker thread posts a batch on an endpoint, while the main thread reaps completions and evicts the
 * endpoint if it fails. Eviction destroys the QP at once, though the worker may have seen it active and be
 * about to post.
 *
 * Shown by: at=ibv_post_send,process=mooncake_1903[2],nth=3,delay=1s
 * Shown by: at=send_completion,process=mooncake_1903[2],become=RETRY_EXC_ERR
 * Finding: use-after-destroy
 */
#include <pthread.h>
#include <stdatomic.h>

#include "common.h"

static struct link endpoint;
static atomic_bool active = true;

static void* worker(void* qp) {
  struct ibv_sge piece = {(uintptr_t)endpoint.outbox, sizeof endpoint.outbox, endpoint.mr->lkey};
  struct ibv_send_wr request = {
      .sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
  struct ibv_send_wr* refused;
  for (int i = 0; i < ROUNDS && active; i++)
    if (ibv_post_send(qp, &request, &refused)) active = false;
  return NULL;
}

static bool reap(void) {
  enum { TICK_MS = 1000 };
  for (int idle = 0; endpoint.received < ROUNDS;) {
    int ready = client_wait(&endpoint, TICK_MS);
    if (ready < 0 || !active || (ready > 0 && !link_drain(&endpoint))) return false;
    if (ready == 0 && (idle += TICK_MS) >= PATIENCE_MS) return false;
  }
  return true;
}

static bool client(void) {
  pthread_t thread;
  if (!client_connect(&endpoint) || pthread_create(&thread, NULL, worker, endpoint.id->qp))
    return client_close(&endpoint, false);
  bool ok = reap();
  active = false;
  /* Otherwise the QP goes in client_close, when the worker has let go of it. */
  if (!ok && bug) rdma_destroy_qp(endpoint.id);
  pthread_join(thread, NULL);
  return client_close(&endpoint, ok);
}

int main(int argc, char** argv) {
  return run(argc, argv, plain_server, client, 1);
}
