#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

// Everything the stack takes from its surroundings. The stack uses it through rtrs/runtime/sync.hpp, and
// never reaches threads, locks, atomics, clocks, randomness or descriptor waits by another way.
namespace rtrs::rt {

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::nanoseconds;  // Monotonic, from an arbitrary start.
inline constexpr Time never = Time::max();

enum class Side : std::uint8_t { none, client, server };

// What a thread is working on. A new thread starts with its creator's label.
struct Label {
  Side side = Side::none;
  int path = -1;
};

// Room for a runtime's own state in each lock, condition and atomic. All zero is the initial state, and
// nothing needs destroying.
struct MutexState {
  alignas(8) std::byte bytes[40]{};
};
struct ConditionState {
  alignas(8) std::byte bytes[48]{};
};
struct AtomicState {
  std::uint32_t id = 0;
};

using ThreadHandle = std::uintptr_t;

// How a thread stood towards SIGPIPE before it was held back.
enum class Sigpipe : std::uint8_t { deliverable, blocked, leave_alone };

// Something that happened inside the stack, for whoever is watching. The views are string literals.
struct Note {
  enum class What : std::uint8_t { state, path_failed, timed_out, failover, heartbeat_lost, handler_threw };
  What what;
  std::string_view from;  // The state left and the state entered, or what failed and its errno.
  std::string_view to;
};

class Runtime {
 public:
  virtual ~Runtime() = default;

  // `name` is a string literal such as "cm events". Returns 0 if no thread can be made.
  virtual ThreadHandle spawn(const char* name, std::function<void()> body) = 0;
  virtual void join(ThreadHandle thread) = 0;
  // Differs between any two threads that are alive.
  virtual std::uintptr_t current_thread() = 0;

  virtual void lock(MutexState& mutex) = 0;
  virtual void unlock(MutexState& mutex) = 0;
  // False if the deadline passed. May also wake for no reason. `ready` is what the caller waits for. A
  // runtime may test it while every thread sleeps and the mutex is free.
  virtual bool wait(ConditionState& condition, MutexState& mutex, Time deadline,
                    const std::function<bool()>& ready) = 0;
  virtual void notify_one(ConditionState& condition) = 0;
  virtual void notify_all(ConditionState& condition) = 0;
  // Comes before each access to an atomic, but only if watches_atomics() holds.
  virtual void touch(AtomicState& atomic) = 0;
  [[nodiscard]] bool watches_atomics() const { return watches_atomics_; }

  virtual Time now() = 0;
  virtual void sleep_until(Time deadline) = 0;
  // Each turn of a loop that spins, such as one polling a CQ, must call this.
  virtual void yield() = 0;
  virtual std::uint64_t random() = 0;

  // As poll(2) for POLLIN: the number of ready descriptors, 0 at the deadline. Never fails with EINTR.
  virtual int poll(std::span<pollfd> descriptors, Time deadline) = 0;
  // These two return a negative errno on failure.
  virtual int set_nonblocking(int descriptor) = 0;
  virtual int open_wakeup() = 0;
  // A wakeup is a descriptor that is readable from raise_wakeup() until clear_wakeup().
  virtual void raise_wakeup(int descriptor) = 0;
  virtual void clear_wakeup(int descriptor) = 0;
  virtual void close_wakeup(int descriptor) = 0;

  // A SIGPIPE that the calling thread raises between these two is discarded.
  virtual Sigpipe hold_sigpipe();
  virtual void drop_sigpipe(Sigpipe before);

  // Zeroed memory, or null. Callers must survive the null.
  virtual void* allocate(std::size_t size, std::size_t alignment) = 0;
  virtual void release(void* memory) = 0;

  virtual Label label() = 0;
  virtual void set_label(Label label) = 0;
  // The number under which the path between these addresses is labelled on both sides, or -1. Ports are
  // ignored, and `client` may be AF_UNSPEC.
  virtual int path_number(const sockaddr& client, const sockaddr& server) = 0;
  virtual void note(const Note& note) = 0;

 protected:
  constexpr explicit Runtime(bool watches_atomics) : watches_atomics_(watches_atomics) {}

 private:
  bool watches_atomics_;
};

extern Runtime* runtime_in_use;
// standard_runtime() unless replaced. It is inline because every lock and atomic asks.
inline Runtime& runtime() {
  return *runtime_in_use;
}
// Real threads and real time.
Runtime& standard_runtime();
// Only while no object of the stack exists. Null restores the standard runtime.
void set_runtime(Runtime* replacement);

}  // namespace rtrs::rt
