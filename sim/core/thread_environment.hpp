#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "sim/core/environment.hpp"
#include "sim/core/random.hpp"

namespace verbstorm {

// Real threads, real time and real descriptors. A thread becomes a task when it first asks who it is.
class ThreadEnvironment final : public Environment {
 public:
  static constexpr const char* timer_thread_name = "verbstorm-timer";

  // Processes that are given the same `start` share a clock.
  explicit ThreadEnvironment(std::uint64_t seed = 1,
                             std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now());
  ~ThreadEnvironment() override;

  [[nodiscard]] std::chrono::steady_clock::time_point start() const { return start_; }

  // These two are about the calling thread, and are called without the lock.
  void name_task(std::string name);
  void set_label(Label label);

  Time now() override;
  TaskId task() override;
  Label label() override;
  void scheduling_point(ObjectRef object) override {
    if (outside_scheduler != nullptr) outside_scheduler(static_cast<unsigned>(object.kind));
  }
  std::string task_name(TaskId task) override;
  std::uint64_t random() override { return random_.next(); }
  bool wait(WaitQueue& queue, Time deadline, WaitReason reason) override;
  void notify_all(WaitQueue& queue) override;
  std::vector<std::string> describe_waits() override;
  TimerId call_at(Time time, std::function<void()> action) override;
  void cancel(TimerId timer) override;
  int open_signal() override;
  void set_ready(int signal, Source source, bool ready) override;
  bool is_nonblocking(int signal) override;
  void close_signal(int signal) override;

 private:
  void lock_threads() override { mutex_.lock(); }
  void unlock_threads() override { mutex_.unlock(); }
  void learn_own_name();
  void start_timer_thread();
  void run_timers();

  const std::uint64_t generation_;
  const std::chrono::steady_clock::time_point start_;
  std::atomic<TaskId> last_task_{0};
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::condition_variable_any timers_changed_;
  Random random_;
  std::map<TaskId, std::string> names_;      // From name_task().
  std::map<TaskId, std::string> own_names_;  // From pthread_setname_np(), as last seen.
  std::string inherited_name_;               // What a thread is called that nobody has named.
  std::map<TaskId, WaitReason> waits_;
  std::map<int, std::uint8_t> signals_;  // The sources that hold each one ready.
  std::map<std::pair<Time, TimerId>, std::function<void()>> timers_;
  std::map<TimerId, Time> timer_times_;
  TimerId last_timer_ = 0;
  bool stopping_ = false;
  bool timers_running_ = false;
  std::thread timer_thread_;
};

}  // namespace verbstorm
