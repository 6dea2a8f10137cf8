/* After https://github.com/linux-rdma/rdma-core/pull/28
 * The client's main thread sleeps on a semaphore between rounds, and relies on the CM thread for all bad
 * news. On DEVICE_REMOVAL that thread ends without posting the semaphore, so the main thread never wakes.
 *
 * Shown by: at=ibv_post_send,process=rdma_core_28[2],nth=2,raise=DEVICE_REMOVAL
 * Finding: hang
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "common.h"

static struct link conn;
static sem_t news;
static atomic_bool lost;
static int quit; /* An eventfd that ends both threads. */

static void* cq_thread(void* unused) {
  int told = 0;
  while (wait_for((int[]){conn.wake->fd, quit}, 2, FOR_EVER) == 1 && link_drain(&conn))
    for (; told < conn.received; told++) sem_post(&news);
  eventfd_write(quit, 1);
  return unused;
}

static void* cm_thread(void* unused) {
  struct rdma_cm_event event;
  int found = 0;
  while (found == 0) {
    int ready = wait_for((int[]){conn.id->channel->fd, quit, peers_gone}, 3, PATIENCE_MS);
    if (ready <= 0 || !(ready & 1)) break;
    found = next_event(conn.id->channel, &event);
  }
  if (bug && found > 0 && event.event == RDMA_CM_EVENT_DEVICE_REMOVAL) return unused;
  lost = true;
  sem_post(&news);
  return unused;
}

static bool talk(void) {
  for (int round = 0; round < ROUNDS; round++)
    if (!link_send(&conn) || sem_wait(&news) || lost) return false;
  return true;
}

static bool client(void) {
  if (sem_init(&news, 0, 0) || (quit = eventfd(0, 0)) < 0) return false;
  pthread_t cq, cm;
  bool has_cq = client_connect(&conn) && pthread_create(&cq, NULL, cq_thread, NULL) == 0;
  bool has_cm = has_cq && pthread_create(&cm, NULL, cm_thread, NULL) == 0;
  bool ok = has_cm && talk();
  eventfd_write(quit, 1);
  if (has_cm) pthread_join(cm, NULL);
  if (has_cq) pthread_join(cq, NULL);
  return client_close(&conn, ok);
}

int main(int argc, char** argv) {
  return run(argc, argv, plain_server, client, 1);
}
