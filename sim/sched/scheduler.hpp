#pragma once

#include <exception>
#include <memory>
#include <vector>

#include "sim/core/environment.hpp"
#include "sim/sched/fiber.hpp"
#include "sim/sched/strategy.hpp"
#include "sim/sched/timers.hpp"

namespace verbstorm::sched {

enum class StopReason : std::uint8_t {
  finished,  // The first task returned.
  deadlock,  // No task can run and no timer is set.
  overdue,   // Virtual time reached the deadline.
  spinning,  // Tasks keep running while time stands still.
};

// A task that had not finished when the run ended.
struct Sleeper {
  TaskId task = 0;
  WaitReason reason;
  TaskId holder = 0;  // Whom it waits for, if that is known.
  bool timed = false;
  RawStack stack;
};

// Runs tasks as fibers on virtual time, one at a time, in the order that a strategy picks. Time moves only
// from one timer to the next, or when a task says that it has worked.
//
// It keeps these true: time never goes back; each unfinished task is either ready, once, or asleep in at most
// one queue; and the running task is the first of those that are ready.
class Scheduler {
 public:
  // `delays` is told when time passes although a task could have run.
  Scheduler(Strategy& strategy, Environment& delays);
  ~Scheduler();

  // A Failure thrown by any task ends the run and is thrown again from here.
  StopReason run(const char* name, std::function<void()> first, Time deadline);
  [[nodiscard]] std::vector<Sleeper> sleepers() const;
  // For work that is known to be long: so many more scheduling points in one instant are not yet spinning.
  void allow_points_per_tick(std::uint64_t more) { most_points_per_tick_ += more; }

  [[nodiscard]] Time now() const { return now_; }
  [[nodiscard]] TaskId current() const { return in_timer_ || current_ == nullptr ? 0 : current_->id; }
  [[nodiscard]] Label label() const { return current() != 0 ? current_->label : Label{}; }
  void set_label(Label label) { current_->label = label; }
  [[nodiscard]] std::string task_name(TaskId task) const;
  [[nodiscard]] bool is_asleep(TaskId task) const;
  Timers& timers() { return timers_; }
  // `listener` is called on each task that the strategy pauses.
  void on_pause(std::function<void(Duration)> listener) { on_pause_ = std::move(listener); }
  // A pause for which `allows` says no, on the task in question, is left out.
  void limit_pauses(std::function<bool(Duration)> allows) { allows_pause_ = std::move(allows); }

  // `listener` is called, as a timer is, when every task sleeps, none is being held back, and no timer is
  // near.
  void on_lull(std::function<void()> listener) { on_lull_ = std::move(listener); }

  TaskId spawn(const char* name, std::function<void()> body);
  void join(TaskId task);
  void point(ObjectRef object);
  // The running task has worked until `time`. The timers that fall due meanwhile fire.
  void work_until(Time time);
  // Ends the run as finished. It does not return to the task.
  void stop();
  // Sleeps for a moment, and for longer each time, so that a spinning task lets time move.
  void yield();

  // False if the deadline passed. `queue` may be null; `holder` names whom the task waits for.
  bool wait(WaitQueue* queue, Time deadline, WaitReason reason, const TaskId* holder = nullptr);
  void wake_first(WaitQueue& queue);
  void wake_all(WaitQueue& queue);
  // Does nothing if the task is awake.
  void wake(TaskId task);

 private:
  struct Task {
    Task(Scheduler& owner, TaskId number) : id(number), fiber(&Scheduler::enter, &owner) {}

    TaskId id;
    std::uint32_t points = 0;
    Label label;
    enum class State : std::uint8_t { ready, asleep, finished } state = State::ready;
    bool timed_out = false;
    std::uint8_t yields = 0;
    WaitQueue* queue = nullptr;  // Its waiters form a ring, and it holds the first one's id.
    Task* next = nullptr;
    Task* previous = nullptr;
    TimerId timeout = 0;
    WaitReason reason;
    const TaskId* holder = nullptr;
    WaitQueue joiners;
    std::function<void()> body;
    Fiber fiber;
  };
  struct TaskEntry {
    const char* name = "bench";
    Side side = Side::none;
    std::unique_ptr<Task> task;  // Null once joined.
  };

  static void enter(void* scheduler);
  [[noreturn]] void finish(Task& task);
  void pause(Duration length);
  void enqueue(Task& task, WaitQueue& queue);
  void dequeue(Task& task);
  void wake(Task& task);
  void leave_ready();
  Task* choose(ObjectRef object);
  void fire_timers();
  void switch_to(Task* next);

  Strategy& strategy_;
  Environment& delays_;
  std::function<void(Duration)> on_pause_;
  std::function<bool(Duration)> allows_pause_;
  std::function<void()> on_lull_;
  Timers timers_;
  Fiber host_;
  std::vector<TaskEntry> slots_;  // By task id.
  std::vector<Candidate> ready_;  // The running task, then the others in the order they woke.
  Task* current_ = nullptr;
  Time now_{};
  Time deadline_ = never;
  std::uint64_t points_since_tick_ = 0;
  std::uint64_t most_points_per_tick_ = 5'000'000;
  bool in_timer_ = false;
  StopReason ending_ = StopReason::finished;
  std::exception_ptr failure_;
};

}  // namespace verbstorm::sched
