// Uses a device, and then ends in the way that its argument names.
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common.h"

static struct ibv_context* context;

static void use_device(void) {
  struct ibv_pd* pd = ibv_alloc_pd(context);
  REQUIRE(pd != NULL && ibv_dealloc_pd(pd) == 0);
}

static void* work(void* forever) {
  pthread_setname_np(pthread_self(), "helper");
  use_device();
  while (forever != NULL) pause();
  return NULL;
}

static void describe_process(void) {
  int threads = -2;
  DIR* tasks = opendir("/proc/self/task");
  while (readdir(tasks) != NULL) ++threads;
  closedir(tasks);
  printf("%d threads, descriptor %d, handlers", threads, open("/dev/null", O_RDONLY));
  for (int number = 1; number < SIGRTMAX; ++number) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
      printf(" %d", number);
  }
  puts(".");
}

// Every descriptor above the device's comes to mean the program's own file.
static void reuse_descriptors(void) {
  const int own = open("own-file", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  for (int number = own + 1; number < 1024; ++number) dup2(own, number);
}

int main(int argc, char** argv) {
  const char* way = argc > 1 ? argv[1] : "";
  struct ibv_device** devices = ibv_get_device_list(NULL);
  REQUIRE(devices != NULL && devices[0] != NULL && (context = ibv_open_device(devices[0])) != NULL);
  use_device();

  pthread_t thread;
  int ends[2];
  if (strcmp(way, "describe") == 0) describe_process();
  if (strcmp(way, "pthread-exit") == 0 && pthread_create(&thread, NULL, work, NULL) == 0) pthread_exit(NULL);
  if (strcmp(way, "hang") == 0 && pthread_create(&thread, NULL, work, "") == 0) pthread_exit(NULL);
  if (strcmp(way, "sigpipe") == 0 && pipe(ends) == 0 && close(ends[0]) == 0)
    REQUIRE(write(ends[1], "", 1) == 1);
  if (strcmp(way, "alarm") == 0 && ualarm(1000, 0) == 0) pause();
  if (strcmp(way, "system") == 0) REQUIRE(argc == 3 && system(argv[2]) != -1);
  if (strcmp(way, "sigkill") == 0) raise(SIGKILL);
  if (strcmp(way, "wait") == 0 && close(creat("ready", 0600)) == 0) pause();
  if (strcmp(way, "close") == 0) closefrom(ibv_open_device(devices[0])->async_fd + 1);
  if (strcmp(way, "reuse") == 0) reuse_descriptors();
  if (strcmp(way, "file-limit") == 0) setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, 1});
  use_device();
  return 0;
}
