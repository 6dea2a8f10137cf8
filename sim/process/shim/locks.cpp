// Scheduling points at the locks that make no system call while they are free.
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>

#include "sim/process/shim/shim.hpp"

namespace verbstorm::process::shim {
namespace {

Word exempt_begin = 0;
Word exempt_end = 0;

// Where a library is loaded changes from run to run, but not the place of a call within its page.
void point_at(const void* site) {
  constexpr Word within_page = 0xfff;
  if (shared == nullptr || self.inside || self.mailbox == nullptr || !self.mailbox->has_siblings) return;
  if (word(site) < exempt_begin || word(site) >= exempt_end)
    visit(Request::lock, {0, {word(site) & within_page}});
}

// While a fault holds completions back, a poll gets no further than the bench. Such a loop must not be left
// to the nudges, which could stop it with the bench's lock held.
void after_unlock(const void* site) {
  constexpr std::uint32_t most_unlocks = 256;
  point_at(site);
  if (shared == nullptr || self.inside || word(site) < exempt_begin || word(site) >= exempt_end) return;
  if (++self.bench_unlocks >= most_unlocks + 4 * self.mailbox->free_polls) visit(Request::idle);
}

template <auto hook>
auto next_after(const char* name) {
  static std::atomic<void*> next;
  if (next.load(std::memory_order_relaxed) == nullptr) next = ::dlsym(RTLD_NEXT, name);
  return reinterpret_cast<decltype(hook)>(next.load(std::memory_order_relaxed));
}

}  // namespace
}  // namespace verbstorm::process::shim

using namespace verbstorm::process;
using namespace verbstorm::process::shim;

// NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
#define VERBSTORM_POINT_BEFORE(function, Lock)    \
  int function(Lock* lock) {                      \
    point_at(__builtin_return_address(0));        \
    return next_after<function>(#function)(lock); \
  }
#define VERBSTORM_POINT_AFTER(function, Lock)                 \
  int function(Lock* lock) {                                  \
    const int result = next_after<function>(#function)(lock); \
    after_unlock(__builtin_return_address(0));                \
    return result;                                            \
  }

#pragma GCC visibility push(default)
extern "C" {

VERBSTORM_POINT_BEFORE(pthread_mutex_lock, pthread_mutex_t)
VERBSTORM_POINT_BEFORE(pthread_mutex_trylock, pthread_mutex_t)
VERBSTORM_POINT_AFTER(pthread_mutex_unlock, pthread_mutex_t)
VERBSTORM_POINT_BEFORE(pthread_rwlock_rdlock, pthread_rwlock_t)
VERBSTORM_POINT_BEFORE(pthread_rwlock_wrlock, pthread_rwlock_t)
VERBSTORM_POINT_AFTER(pthread_rwlock_unlock, pthread_rwlock_t)
VERBSTORM_POINT_AFTER(pthread_spin_unlock, pthread_spinlock_t)
VERBSTORM_POINT_BEFORE(sem_wait, sem_t)
VERBSTORM_POINT_BEFORE(sem_trywait, sem_t)
VERBSTORM_POINT_AFTER(sem_post, sem_t)

int pthread_spin_lock(pthread_spinlock_t* lock) {
  if (shared == nullptr) return next_after<pthread_spin_lock>("pthread_spin_lock")(lock);
  point_at(__builtin_return_address(0));
  while (::pthread_spin_trylock(lock) != 0) visit(Request::idle);
  return 0;
}

void verbstorm_sim_entry(unsigned function) {
  if (self.mailbox->has_siblings) visit(Request::entry, {0, {function}});
}

void verbstorm_sim_exempt(const void* begin, const void* end) {
  exempt_begin = word(begin);
  exempt_end = word(end);
}

void verbstorm_sim_debug() {
  visit(Request::debug);
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
