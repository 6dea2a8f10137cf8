#pragma once

#include <atomic>
#include <list>

#include "sim/core/thread_environment.hpp"
#include "sim/sched/novelty.hpp"
#include "sim/targets/rtrs/run/bench_runtime.hpp"

namespace verbstorm::scenario {

// The stack's runtime on real devices: the standard one, with threads named, their waits kept for the report
// of a hang and, if `holds` is set, seeded holds around locks in place of a scheduler. Its clock is the
// environment's, as in the simulator, so the stack's times and the checks' can be compared.
class ThreadRuntime final : public BenchRuntime {
 public:
  ThreadRuntime(ThreadEnvironment& environment, Stage& stage, HeapWatch& heap, int paths, bool holds);

  // Makes the calling thread a task for as long as `body` runs.
  void run_as_task(const char* name, const std::function<void()>& body);
  // Needs the environment's lock.
  std::vector<std::string> describe_waits();

  rtrs::rt::ThreadHandle spawn(const char* name, std::function<void()> body) override;
  void join(rtrs::rt::ThreadHandle thread) override;
  std::uintptr_t current_thread() override { return standard_.current_thread(); }
  void lock(rtrs::rt::MutexState& mutex) override;
  void unlock(rtrs::rt::MutexState& mutex) override;
  bool wait(rtrs::rt::ConditionState& condition, rtrs::rt::MutexState& mutex, Time deadline,
            const std::function<bool()>& ready) override;
  void notify_one(rtrs::rt::ConditionState& condition) override { standard_.notify_one(condition); }
  void notify_all(rtrs::rt::ConditionState& condition) override { standard_.notify_all(condition); }
  void touch(rtrs::rt::AtomicState& /*atomic*/) override {}
  Time now() override { return environment_.now(); }
  void sleep_until(Time deadline) override { standard_.sleep_until(on_standard_clock(deadline)); }
  void yield() override { standard_.yield(); }
  std::uint64_t random() override { return standard_.random(); }
  int poll(std::span<pollfd> descriptors, Time deadline) override;
  int set_nonblocking(int descriptor) override { return standard_.set_nonblocking(descriptor); }
  int open_wakeup() override {
    return denies_descriptor(__builtin_return_address(0)) ? -EMFILE : standard_.open_wakeup();
  }
  void raise_wakeup(int descriptor) override { standard_.raise_wakeup(descriptor); }
  void clear_wakeup(int descriptor) override { standard_.clear_wakeup(descriptor); }
  void close_wakeup(int descriptor) override { standard_.close_wakeup(descriptor); }
  void set_label(rtrs::rt::Label label) override;

 private:
  struct Activity {
    TaskId task = 0;
    const char* name = "";
    Side side = Side::none;  // The one in the task's name.
    std::atomic<const char*> waits_for{nullptr};
    std::atomic<void*> site{nullptr};
  };
  class Waiting;

  [[nodiscard]] Time on_standard_clock(Time deadline) const;
  void maybe_hold(const void* site);

  static thread_local Activity* own_;
  rtrs::rt::Runtime& standard_ = rtrs::rt::standard_runtime();
  ThreadEnvironment& environment_;
  const bool holds_;
  // Under the environment's lock.
  std::list<Activity> activities_;
  sched::Novelty novelty_;
  int holds_left_ = 8;
};

}  // namespace verbstorm::scenario
