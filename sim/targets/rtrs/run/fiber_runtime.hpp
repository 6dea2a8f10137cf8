#pragma once

#include "sim/sched/fiber_environment.hpp"
#include "sim/targets/rtrs/run/bench_runtime.hpp"

namespace verbstorm::scenario {

// The stack's runtime in the simulator. Each lock, unlock, atomic access and wait is a scheduling point.
class FiberRuntime final : public BenchRuntime {
 public:
  FiberRuntime(sched::FiberEnvironment& environment, Stage& stage, HeapWatch& heap, int paths);

  rtrs::rt::ThreadHandle spawn(const char* name, std::function<void()> body) override;
  void join(rtrs::rt::ThreadHandle thread) override;
  std::uintptr_t current_thread() override;
  void lock(rtrs::rt::MutexState& mutex) override;
  void unlock(rtrs::rt::MutexState& mutex) override;
  bool wait(rtrs::rt::ConditionState& condition, rtrs::rt::MutexState& mutex, Time deadline,
            const std::function<bool()>& ready) override;
  void notify_one(rtrs::rt::ConditionState& condition) override;
  void notify_all(rtrs::rt::ConditionState& condition) override;
  void touch(rtrs::rt::AtomicState& atomic) override;
  Time now() override;
  void sleep_until(Time deadline) override;
  void yield() override;
  std::uint64_t random() override;
  int poll(std::span<pollfd> descriptors, Time deadline) override;
  int set_nonblocking(int descriptor) override;
  int open_wakeup() override;
  void raise_wakeup(int descriptor) override;
  void clear_wakeup(int descriptor) override;
  void close_wakeup(int descriptor) override;
  // The simulator has no sockets.
  rtrs::rt::Sigpipe hold_sigpipe() override { return rtrs::rt::Sigpipe::leave_alone; }
  void set_label(rtrs::rt::Label label) override;

 private:
  struct Waitable;
  // A task that sleeps on a condition.
  struct Waiter {
    TaskId task;
    const Waitable* mutex;
    const std::function<bool()>* ready;
  };
  void find_lost_wakeups();
  ObjectRef identify(ObjectKind kind, std::uint32_t& id);

  void acquire(Waitable& mutex);
  void let_go(Waitable& mutex);

  sched::FiberEnvironment& environment_;
  sched::Scheduler& scheduler_;
  sched::Descriptors& descriptors_;
  std::uint32_t id_base_ = 0;
  std::vector<Waiter> waiters_;
};

}  // namespace verbstorm::scenario
