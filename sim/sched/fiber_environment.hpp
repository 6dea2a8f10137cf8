#pragma once

#include "sim/core/environment.hpp"
#include "sim/core/random.hpp"
#include "sim/sched/descriptors.hpp"
#include "sim/sched/sanitizers.hpp"
#include "sim/sched/scheduler.hpp"

namespace verbstorm::sched {

// The simulator's environment: a seed and a strategy decide all that happens in it.
class FiberEnvironment final : public Environment {
 public:
  FiberEnvironment(Strategy& strategy, std::uint64_t seed)
      : Environment(tsan::enabled), scheduler_(strategy, *this), descriptors_(scheduler_), random_(seed) {}

  Scheduler& scheduler() { return scheduler_; }
  Descriptors& descriptors() { return descriptors_; }
  // "\"client: cm events\" waits for mutex#3, held by \"client: connect\""
  std::string describe(const Sleeper& sleeper);

  Time now() override;
  TaskId task() override;
  Label label() override;
  void scheduling_point(ObjectRef object) override;
  std::string task_name(TaskId task) override { return scheduler_.task_name(task); }
  std::uint64_t random() override { return random_.next(); }
  bool wait(WaitQueue& queue, Time deadline, WaitReason reason) override;
  void notify_all(WaitQueue& queue) override { scheduler_.wake_all(queue); }
  std::vector<std::string> describe_waits() override;
  TimerId call_at(Time time, std::function<void()> action) override;
  void cancel(TimerId timer) override { scheduler_.timers().cancel(timer); }
  int open_signal() override { return descriptors_.open(); }
  void set_ready(int signal, Source source, bool ready) override;
  bool is_nonblocking(int signal) override { return descriptors_.is_nonblocking(signal); }
  void close_signal(int signal) override { descriptors_.close(signal); }

 private:
  void lock_threads() override { tsan::begin_ignoring(); }
  void unlock_threads() override { tsan::end_ignoring(); }

  Scheduler scheduler_;
  Descriptors descriptors_;
  Random random_;
};

}  // namespace verbstorm::sched
