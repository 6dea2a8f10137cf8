// The preload library's life in a process. Most processes of a script never call rdma-core, and for those
// it does next to nothing.
#include <dlfcn.h>
#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "sim/core/invariant.hpp"
#include "sim/interpose/invocation.hpp"
#include "sim/process/bench_hooks.hpp"
#include "sim/targets/program/preload/signals.hpp"

namespace verbstorm::exec {
namespace {

const char* folder = nullptr;  // Read at once, since the program may clear its environment.
std::atomic<Session*> own_session{nullptr};
Session* parents_session = nullptr;  // Keeps it from reading as a leak.
pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;

void on_load();

void begin_if_due() {
  if (own_session.load(std::memory_order_acquire) != nullptr) return;
  const int error = errno;
  on_load();  // Another library's constructor may be calling before this one's has run.
  if (folder == nullptr) return;
  ::pthread_mutex_lock(&starting);
  if (own_session == nullptr) {
    static Board* board = nullptr;
    try {
      board = map_board(folder);
      on_broken_invariant = [] { board->bench_failed = true; };
      own_session = new Session(folder, *board, parents_session != nullptr);
      catch_crashes();
    } catch (const std::exception& failure) {
      // To go on unwatched would pass for a clean run.
      if (board != nullptr) board->bench_failed = true;
      std::fprintf(stderr, "verbstorm: in %s: %s\n", program_invocation_short_name, failure.what());
      std::_Exit(static_cast<int>(ExitStatus::rig_broke));
    }
  }
  ::pthread_mutex_unlock(&starting);
  errno = error;
}

void after_fork_in_child() {
  starting = PTHREAD_MUTEX_INITIALIZER;
  if (own_session == nullptr) return;
  parents_session = own_session.exchange(nullptr);
  interpose::forget_pipeline_after_fork();
}

void at_exit(int status, void* /*unused*/) {
  if (Session* ending = own_session) ending->finish(status);
}

// A handler registered this early runs after all of the program's own, and after every library's
// destructors, so what those release does not count as left behind.
[[gnu::constructor]] void on_load() {
  const char* given = folder == nullptr ? std::getenv(folder_variable) : nullptr;
  if (given == nullptr) return;
  folder = ::strdup(given);
  if (dl_find_object own{}; verbstorm_sim_exempt != nullptr && ::_dl_find_object(&starting, &own) == 0)
    verbstorm_sim_exempt(own.dlfo_map_start, own.dlfo_map_end);
  ::pthread_atfork(nullptr, nullptr, after_fork_in_child);
  ::on_exit(at_exit, nullptr);
}

}  // namespace

const char* run_folder() {
  return folder;
}

Session* start_session() {
  begin_if_due();
  return own_session;
}

Session* current_session() {
  return own_session;
}

}  // namespace verbstorm::exec

void verbstorm_before_any_call() {
  verbstorm::exec::begin_if_due();
}

// The bench is still at work then, so none of its own statics may be destroyed.
extern "C" int __wrap___cxa_atexit(void (* /*destructor*/)(void*), void* /*object*/, void* /*library*/) {
  return 0;
}
