#include "rtrs/runtime/runtime.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <system_error>
#include <thread>

namespace rtrs::rt {
namespace {

// glibc's initialisers for both are all zero, which is what the state structures start as.
static_assert(sizeof(pthread_mutex_t) <= sizeof(MutexState));
static_assert(sizeof(pthread_cond_t) <= sizeof(ConditionState));

pthread_mutex_t* native(MutexState& mutex) {
  return reinterpret_cast<pthread_mutex_t*>(&mutex);
}

pthread_cond_t* native(ConditionState& condition) {
  return reinterpret_cast<pthread_cond_t*>(&condition);
}

timespec to_timespec(Duration duration) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  return {.tv_sec = seconds.count(), .tv_nsec = (duration - seconds).count()};
}

// Signals belong to the application, so the library's threads start with all that can wait blocked.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous_);
  }
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

// A peer's handshake can ask for 256 MiB that is never used, so a large block's whole pages are dropped
// instead of written. They come back as zeros when they are touched or registered.
void zero(std::span<std::byte> bytes) {
  constexpr std::size_t large = 1 << 20;
  if (bytes.size() >= large) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t head = -reinterpret_cast<std::uintptr_t>(bytes.data()) % page;
    const std::size_t body = (bytes.size() - head) / page * page;
    if (madvise(bytes.data() + head, body, MADV_DONTNEED) == 0) {
      std::memset(bytes.data(), 0, head);
      bytes = bytes.subspan(head + body);
    }
  }
  std::memset(bytes.data(), 0, bytes.size());
}

sigset_t only_sigpipe() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGPIPE);
  return set;
}

thread_local Label thread_label;
thread_local bool library_thread = false;  // It has SIGPIPE blocked for as long as it lives.

class StandardRuntime final : public Runtime {
 public:
  constexpr StandardRuntime() : Runtime(false) {}

  ThreadHandle spawn(const char* name, std::function<void()> body) override {
    const BlockedSignals blocked;
    try {
      return reinterpret_cast<ThreadHandle>(new std::thread([name, label = label(), run = std::move(body)] {
        thread_label = label;
        library_thread = true;
        pthread_setname_np(pthread_self(), name);
        run();
      }));
    } catch (const std::system_error&) {
      return 0;
    }
  }
  void join(ThreadHandle thread) override {
    std::unique_ptr<std::thread>(reinterpret_cast<std::thread*>(thread))->join();
  }
  std::uintptr_t current_thread() override { return pthread_self(); }

  void lock(MutexState& mutex) override { pthread_mutex_lock(native(mutex)); }
  void unlock(MutexState& mutex) override { pthread_mutex_unlock(native(mutex)); }
  bool wait(ConditionState& condition, MutexState& mutex, Time deadline,
            const std::function<bool()>& /*ready*/) override {
    if (deadline == never) return pthread_cond_wait(native(condition), native(mutex)) == 0;
    const timespec until = to_timespec(deadline);
    return pthread_cond_clockwait(native(condition), native(mutex), CLOCK_MONOTONIC, &until) != ETIMEDOUT;
  }
  void notify_one(ConditionState& condition) override { pthread_cond_signal(native(condition)); }
  void notify_all(ConditionState& condition) override { pthread_cond_broadcast(native(condition)); }
  void touch(AtomicState& /*atomic*/) override {}

  Time now() override { return std::chrono::steady_clock::now().time_since_epoch(); }
  void sleep_until(Time deadline) override { poll({}, deadline); }
  void yield() override { sched_yield(); }
  std::uint64_t random() override {
    std::uint64_t bits = 0;
    while (getrandom(&bits, sizeof bits, 0) < 0 && errno == EINTR) continue;
    return bits ^ static_cast<std::uint64_t>(now().count());
  }

  int poll(std::span<pollfd> descriptors, Time deadline) override {
    for (pollfd& descriptor : descriptors) descriptor.events = POLLIN;
    while (true) {
      timespec left{};
      if (deadline != never) left = to_timespec(std::max(deadline - now(), Duration::zero()));
      const int ready =
          ppoll(descriptors.data(), descriptors.size(), deadline == never ? nullptr : &left, nullptr);
      if (ready >= 0 || errno != EINTR) return ready;
    }
  }
  int set_nonblocking(int descriptor) override {
    const int flags = fcntl(descriptor, F_GETFL);
    return flags < 0 || fcntl(descriptor, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
  }
  int open_wakeup() override {
    const int descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return descriptor < 0 ? -errno : descriptor;
  }
  void raise_wakeup(int descriptor) override { eventfd_write(descriptor, 1); }
  void clear_wakeup(int descriptor) override {
    eventfd_t count = 0;
    eventfd_read(descriptor, &count);
  }
  void close_wakeup(int descriptor) override { close(descriptor); }

  void* allocate(std::size_t size, std::size_t alignment) override {
    void* memory = nullptr;
    if (posix_memalign(&memory, std::max(alignment, sizeof(void*)), size) != 0) return nullptr;
    zero({static_cast<std::byte*>(memory), size});
    return memory;
  }
  void release(void* memory) override { std::free(memory); }

  Label label() override { return thread_label; }
  void set_label(Label label) override { thread_label = label; }
  int path_number(const sockaddr& /*client*/, const sockaddr& /*server*/) override { return -1; }
  void note(const Note& /*note*/) override {}
};

// Never destroyed, so that a client or server with static storage can still close at exit.
constinit union Immortal {
  StandardRuntime runtime;
  constexpr Immortal() : runtime() {}
  ~Immortal() {}
} standard;

}  // namespace

Sigpipe Runtime::hold_sigpipe() {
  if (library_thread) return Sigpipe::leave_alone;
  const sigset_t pipe = only_sigpipe();
  sigset_t set;
  pthread_sigmask(SIG_BLOCK, &pipe, &set);
  if (sigismember(&set, SIGPIPE) == 0) return Sigpipe::deliverable;
  // One that is already pending is the application's, and a second would merge with it.
  sigpending(&set);
  return sigismember(&set, SIGPIPE) == 0 ? Sigpipe::blocked : Sigpipe::leave_alone;
}

void Runtime::drop_sigpipe(Sigpipe before) {
  if (before == Sigpipe::leave_alone) return;
  const sigset_t pipe = only_sigpipe();
  const timespec no_wait{};
  while (sigtimedwait(&pipe, nullptr, &no_wait) < 0 && errno == EINTR) continue;
  if (before == Sigpipe::deliverable) pthread_sigmask(SIG_UNBLOCK, &pipe, nullptr);
}

constinit Runtime* runtime_in_use = &standard.runtime;

Runtime& standard_runtime() {
  return standard.runtime;
}

void set_runtime(Runtime* replacement) {
  runtime_in_use = replacement != nullptr ? replacement : &standard.runtime;
}

}  // namespace rtrs::rt
