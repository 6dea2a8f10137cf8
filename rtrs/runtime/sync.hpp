#pragma once

#include <atomic>
#include <mutex>
#include <utility>

#include "rtrs/runtime/runtime.hpp"

// The usual concurrency types, on the runtime in use.
namespace rtrs::rt {

inline Time now() {
  return runtime().now();
}

// Saturates, so that Duration::max() means no deadline.
inline Time deadline_after(Duration duration) {
  const Time start = now();
  return duration >= never - start ? never : start + duration;
}

inline void note(Note::What what) {
  runtime().note({.what = what});
}

class Mutex {
 public:
  Mutex() = default;
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;

  void lock() { runtime().lock(state_); }
  void unlock() { runtime().unlock(state_); }
  // Returns once whoever holds it now has let it go.
  void wait_out() {
    lock();
    unlock();
  }

 private:
  friend class Condition;
  MutexState state_;
};

using Lock = std::unique_lock<Mutex>;

class Condition {
 public:
  Condition() = default;
  Condition(const Condition&) = delete;
  Condition& operator=(const Condition&) = delete;

  // False if the deadline passed with `ready` still false.
  template <typename Predicate>
  bool wait_until(Lock& lock, Time deadline, Predicate ready) {
    while (!ready()) {
      if (!runtime().wait(state_, lock.mutex()->state_, deadline, std::ref(ready))) return ready();
    }
    return true;
  }
  template <typename Predicate>
  void wait(Lock& lock, Predicate ready) {
    wait_until(lock, never, ready);
  }
  void notify_one() { runtime().notify_one(state_); }
  void notify_all() { runtime().notify_all(state_); }

 private:
  ConditionState state_;
};

// Sequentially consistent.
template <typename T>
class Atomic {
 public:
  Atomic() = default;
  explicit Atomic(T value) : value_(value) {}

  [[nodiscard]] T load() const { return touched().load(); }
  void store(T value) { touched().store(value); }
  T exchange(T value) { return touched().exchange(value); }
  bool compare_exchange(T& expected, T value) { return touched().compare_exchange_strong(expected, value); }
  T fetch_add(T value) { return touched().fetch_add(value); }
  T fetch_sub(T value) { return touched().fetch_sub(value); }
  T fetch_or(T value) { return touched().fetch_or(value); }

 private:
  std::atomic<T>& touched() const {
    if (Runtime& current = runtime(); current.watches_atomics()) current.touch(state_);
    return value_;
  }

  mutable std::atomic<T> value_{};
  mutable AtomicState state_;
};

// A statistic. Nothing is decided by it, so it orders nothing and the runtime is not told of it.
class Counter {
 public:
  void add(std::uint64_t amount = 1) { value_.fetch_add(amount, std::memory_order_relaxed); }
  void reset() { value_.store(0, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_{0};
};

// Joins when destroyed.
class Thread {
 public:
  Thread() = default;
  // Check running(): the runtime may have no thread to give.
  Thread(const char* name, std::function<void()> body) : handle_(runtime().spawn(name, std::move(body))) {}
  Thread(Thread&& other) noexcept : handle_(std::exchange(other.handle_, 0)) {}
  Thread& operator=(Thread&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Thread() { join(); }

  [[nodiscard]] bool running() const { return handle_ != 0; }
  void join() {
    if (handle_ != 0) runtime().join(std::exchange(handle_, 0));
  }

 private:
  ThreadHandle handle_ = 0;
};

class LabelScope {
 public:
  explicit LabelScope(Label label) : outer_(runtime().label()) { runtime().set_label(label); }
  LabelScope(const LabelScope&) = delete;
  LabelScope& operator=(const LabelScope&) = delete;
  ~LabelScope() { runtime().set_label(outer_); }

 private:
  Label outer_;
};

class NoSigpipe {
 public:
  NoSigpipe() : before_(runtime().hold_sigpipe()) {}
  NoSigpipe(const NoSigpipe&) = delete;
  NoSigpipe& operator=(const NoSigpipe&) = delete;
  ~NoSigpipe() { runtime().drop_sigpipe(before_); }

 private:
  Sigpipe before_;
};

// Wakes a thread that sleeps in Runtime::poll().
class Wakeup {
 public:
  Wakeup() = default;
  Wakeup(const Wakeup&) = delete;
  Wakeup& operator=(const Wakeup&) = delete;
  ~Wakeup() {
    if (descriptor_ >= 0) runtime().close_wakeup(descriptor_);
  }

  // 0 or a positive errno.
  [[nodiscard]] int open() {
    descriptor_ = runtime().open_wakeup();
    return descriptor_ < 0 ? -descriptor_ : 0;
  }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  void raise() const {
    if (descriptor_ >= 0) runtime().raise_wakeup(descriptor_);
  }
  void clear() const { runtime().clear_wakeup(descriptor_); }

 private:
  int descriptor_ = -1;
};

}  // namespace rtrs::rt
