#pragma once

#include <atomic>
#include <cassert>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "sim/core/types.hpp"

// What the layers of the bench share. Above all the Environment, by which the fabric and the pipeline run on
// fibers and on real threads alike. Code above it takes time, tasks and randomness from nowhere else.
namespace verbstorm {

// Where tasks sleep until something changes. Owned by whoever they wait for, who notifies it before
// destroying it.
struct WaitQueue {
  std::uint32_t waiters = 0;  // Zero if there are none; otherwise it is the environment's to interpret.
};

// Why a task sleeps, for the report of a hang. `what` is a string literal.
struct WaitReason {
  const char* what = "";
  ObjectRef object;
};

using TimerId = std::uint64_t;  // Never 0.

// What the fabric and the pipeline need from whatever runs the program's tasks: fibers on virtual time
// (sim/sched), or real threads on real time (ThreadEnvironment).
//
// One lock guards all of the bench's state. It is not recursive, and under fibers it costs nothing.
class Environment {
 public:
  virtual ~Environment() = default;

  void lock() {
    if (threaded_) lock_threads();
  }
  void unlock() {
    if (threaded_) unlock_threads();
  }
  [[nodiscard]] bool threaded() const { return threaded_; }

  // With or without the lock.
  virtual Time now() = 0;
  virtual TaskId task() = 0;
  virtual Label label() = 0;

  // Without the lock: lets another task run before this one touches `object`.
  virtual void scheduling_point(ObjectRef object) = 0;
  // Set where real threads are scheduled from outside their process. The argument tells places apart.
  void (*outside_scheduler)(unsigned place) = nullptr;

  // All that follows needs the lock.
  virtual std::string task_name(TaskId task) = 0;  // "client: cm events"
  virtual std::uint64_t random() = 0;              // Decided by the run's seed.

  // Gives up the lock while asleep. False if the deadline passed; may also wake for no reason.
  virtual bool wait(WaitQueue& queue, Time deadline, WaitReason reason) = 0;
  virtual void notify_all(WaitQueue& queue) = 0;
  // One line for each sleeping task: who waits for what.
  virtual std::vector<std::string> describe_waits() = 0;

  // `action` runs with the lock held and must not wait. Equal times fire in the order they were set.
  virtual TimerId call_at(Time time, std::function<void()> action) = 0;
  virtual void cancel(TimerId timer) = 0;  // Harmless once it has fired.

  // A signal is a descriptor that the program can poll and make non-blocking. It is readable while any
  // source holds it ready, so the pipeline can add to what the fabric signals.
  enum class Source : std::uint8_t { provider = 1, pipeline = 2 };
  virtual int open_signal() = 0;
  virtual void set_ready(int signal, Source source, bool ready) = 0;
  virtual bool is_nonblocking(int signal) = 0;
  virtual void close_signal(int signal) = 0;

  // Time during which a fault or the scheduler was holding something back. Time bounds leave it out. It
  // accrues as the clock moves, so the difference of two readings is exact, however delays overlap.
  void begin_injected_delay() {
    if (delays_++ > 0) return;
    delayed_since_ = now();
    if (delay_flag_ != nullptr) *delay_flag_ = true;
  }
  void end_injected_delay() {
    assert(delays_ > 0 && "a delay ended that had not begun");
    if (--delays_ > 0) return;
    injected_delay_ += now() - delayed_since_;
    if (delay_flag_ != nullptr) *delay_flag_ = false;
  }
  [[nodiscard]] bool delaying() const { return delays_ > 0; }
  // Keeps `flag` equal to delaying(), for a supervisor in another process.
  void show_delays_in(std::atomic<bool>& flag) { delay_flag_ = &flag; }
  Duration injected_delay() { return injected_delay_ + (delays_ > 0 ? now() - delayed_since_ : Duration{}); }

 protected:
  explicit Environment(bool threaded) : threaded_(threaded) {}
  virtual void lock_threads() {}
  virtual void unlock_threads() {}

 private:
  bool threaded_;
  int delays_ = 0;
  std::atomic<bool>* delay_flag_ = nullptr;
  Time delayed_since_{};
  Duration injected_delay_{};
};

}  // namespace verbstorm
