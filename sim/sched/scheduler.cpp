#include "sim/sched/scheduler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cassert>
#include <utility>

#include "sim/core/failure.hpp"
#include "sim/core/invariant.hpp"
#include "sim/sched/sanitizers.hpp"

namespace verbstorm::sched {
namespace {

using namespace std::chrono_literals;

// A timer this near may fire while tasks can still run. It covers the fabric's latencies, not timeouts.
constexpr Duration clock_horizon = 100us;
constexpr Duration shortest_lull = 10ms;
constexpr TaskId first_task = 1;

}  // namespace

Scheduler::Scheduler(Strategy& strategy, Environment& delays) : strategy_(strategy), delays_(delays) {
  slots_.reserve(32);
  slots_.emplace_back();
  ready_.reserve(32);
}

Scheduler::~Scheduler() = default;

StopReason Scheduler::run(const char* name, std::function<void()> first, Time deadline) {
  invariant(slots_.size() == first_task, "a scheduler makes one run");
  deadline_ = deadline;
  current_ = slots_[spawn(name, std::move(first))].task.get();
  host_.switch_to(current_->fiber);
  current_ = nullptr;
  tsan::acquire(&host_);
  if (failure_) std::rethrow_exception(failure_);
  return ending_;
}

std::vector<Sleeper> Scheduler::sleepers() const {
  std::vector<Sleeper> all;
  for (const TaskEntry& slot : slots_) {
    const Task* task = slot.task.get();
    if (task == nullptr || task->state == Task::State::finished) continue;
    const bool asleep = task->state == Task::State::asleep;
    all.push_back({task->id, asleep ? task->reason : WaitReason{"its turn", {}},
                   asleep && task->holder != nullptr ? *task->holder : 0, !asleep || task->timeout != 0,
                   task->fiber.stack()});
  }
  return all;
}

std::string Scheduler::task_name(TaskId task) const {
  const TaskEntry& slot = slots_.at(task);
  const Side side = slot.task && slot.task->label.side != Side::none ? slot.task->label.side : slot.side;
  return side == Side::none ? slot.name : fmt::format("{}: {}", name(side), slot.name);
}

bool Scheduler::is_asleep(TaskId task) const {
  const Task* found = slots_.at(task).task.get();
  return found != nullptr && found->state == Task::State::asleep;
}

TaskId Scheduler::spawn(const char* name, std::function<void()> body) {
  const auto id = static_cast<TaskId>(slots_.size());
  auto task = std::make_unique<Task>(*this, id);
  task->label = label();
  task->body = std::move(body);
  tsan::release(task.get());
  slots_.push_back({name, task->label.side, std::move(task)});
  ready_.push_back({id, {}});
  return id;
}

void Scheduler::enter(void* scheduler) {
  auto& self = *static_cast<Scheduler*>(scheduler);
  Task& task = *self.current_;
  try {
    tsan::acquire(&task);
    const std::function<void()> body = std::move(task.body);
    tsan::end_ignoring();
    body();
  } catch (const Failure&) {
    self.failure_ = std::current_exception();
  }
  tsan::begin_ignoring();
  self.finish(task);
}

void Scheduler::finish(Task& task) {
  tsan::release(&task);
  tsan::release(&host_);
  task.state = Task::State::finished;
  ++task.points;
  leave_ready();
  wake_all(task.joiners);
  Task* next = task.id == first_task || failure_ ? nullptr : choose({});
  current_ = next;
  task.fiber.leave_for(next != nullptr ? next->fiber : host_);
}

void Scheduler::join(TaskId task) {
  point({ObjectKind::task, task});
  Task* const other = slots_.at(task).task.get();
  assert(other != nullptr && "a thread was joined twice");
  while (other->state != Task::State::finished) wait(&other->joiners, never, {"the end of", {}}, &other->id);
  tsan::acquire(other);
  slots_[task].task.reset();
}

void Scheduler::point(ObjectRef object) {
  if (current() == 0) return;
  Task& task = *current_;
  ready_.front().object = object;
  const Duration length = strategy_.pause({task.id, ++task.points, object, now_}, timers_);
  if (length > Duration{} && (!allows_pause_ || allows_pause_(length))) return pause(length);
  switch_to(choose(object));
}

void Scheduler::pause(Duration length) {
  const Time end = now_ + length;
  const ObjectRef object = ready_.front().object;
  if (on_pause_) on_pause_(length);
  delays_.begin_injected_delay();
  while (wait(nullptr, end, {"the end of a pause before", object})) continue;
  delays_.end_injected_delay();
}

void Scheduler::work_until(Time time) {
  while (timers_.next() <= time) fire_timers();
  if (time > now_) points_since_tick_ = 0;
  now_ = std::max(now_, time);
}

void Scheduler::stop() {
  switch_to(nullptr);
}

void Scheduler::yield() {
  const std::uint8_t yields = current_->yields;
  wait(nullptr, now_ + 1us * (1 << yields / 2), {"its next turn of a spin", {}});
  current_->yields = std::min<std::uint8_t>(yields + 1, 20);
}

bool Scheduler::wait(WaitQueue* queue, Time deadline, WaitReason reason, const TaskId* holder) {
  invariant(current() != 0, "only a task can wait");
  Task& task = *current_;
  task.state = Task::State::asleep;
  task.reason = reason;
  task.holder = holder;
  task.timed_out = false;
  task.yields = 0;
  ++task.points;
  if (queue != nullptr) enqueue(task, *queue);
  if (deadline != never) {
    task.timeout = timers_.add(deadline, [this, &task] {
      task.timed_out = true;
      wake(task);
    });
  }
  leave_ready();
  switch_to(choose(reason.object));
  return !task.timed_out;
}

void Scheduler::wake_first(WaitQueue& queue) {
  if (queue.waiters != 0) wake(*slots_.at(queue.waiters).task);
}

void Scheduler::wake_all(WaitQueue& queue) {
  while (queue.waiters != 0) wake_first(queue);
}

void Scheduler::wake(TaskId task) {
  Task* sleeper = slots_[task].task.get();
  if (sleeper != nullptr && sleeper->state == Task::State::asleep) wake(*sleeper);
}

void Scheduler::wake(Task& task) {
  invariant(task.state == Task::State::asleep, "only a sleeping task can be woken");
  if (task.queue != nullptr) dequeue(task);
  timers_.cancel(std::exchange(task.timeout, 0));
  task.state = Task::State::ready;
  ready_.push_back({task.id, task.reason.object});
}

void Scheduler::enqueue(Task& task, WaitQueue& queue) {
  invariant(task.queue == nullptr, "a task waits in one queue at a time");
  task.queue = &queue;
  if (queue.waiters == 0) {
    queue.waiters = task.id;
    task.next = task.previous = &task;
    return;
  }
  task.next = slots_.at(queue.waiters).task.get();
  task.previous = task.next->previous;
  task.previous->next = task.next->previous = &task;
}

void Scheduler::dequeue(Task& task) {
  WaitQueue& queue = *std::exchange(task.queue, nullptr);
  if (queue.waiters == task.id) queue.waiters = task.next == &task ? 0 : task.next->id;
  task.previous->next = task.next;
  task.next->previous = task.previous;
}

void Scheduler::leave_ready() {
  invariant(ready_.front().task == current_->id, "the running task is the first of those that are ready");
  ready_.erase(ready_.begin());
}

// Returns the task to run, now first in ready_, or null if the run is over.
Scheduler::Task* Scheduler::choose(ObjectRef object) {
  if (++points_since_tick_ > most_points_per_tick_) {
    ending_ = StopReason::spinning;
    return nullptr;
  }
  for (;;) {
    const Time next = timers_.next();
    if (ready_.empty()) {
      if (on_lull_ && next - now_ > shortest_lull && !delays_.delaying()) {
        in_timer_ = true;
        on_lull_();
        in_timer_ = false;
      }
      // While something is being held back, the wait for the next timer is injected delay too.
      if (next == never || (!delays_.delaying() && next - delays_.injected_delay() > deadline_)) {
        ending_ = next == never ? StopReason::deadlock : StopReason::overdue;
        return nullptr;
      }
      fire_timers();
      continue;
    }
    const bool clock_competes = next <= now_ + clock_horizon;
    if (!clock_competes && ready_.size() == 1) break;
    if (clock_competes) ready_.push_back({clock_task, {}});
    const std::size_t index = strategy_.pick({current_->id, current_->points, object, now_}, ready_);
    invariant(index < ready_.size(), "a strategy picks one of the candidates");
    if (clock_competes) ready_.pop_back();
    if (index < ready_.size()) {
      const Candidate chosen = ready_[index];
      for (std::size_t i = index; i > 0; --i) ready_[i] = ready_[i - 1];
      ready_.front() = chosen;
      break;
    }
    delays_.begin_injected_delay();
    fire_timers();
    delays_.end_injected_delay();
  }
  return slots_[ready_.front().task].task.get();
}

void Scheduler::fire_timers() {
  invariant(!in_timer_, "a timer must not wait");
  if (const Time next = timers_.next(); next > now_) {
    now_ = next;
    points_since_tick_ = 0;
  }
  in_timer_ = true;
  for (std::uint32_t fired = 0; timers_.next() <= now_; ++fired) {
    if (fired > most_points_per_tick_) throw RigBroke("a timer of the bench keeps setting itself for now");
    timers_.pop()();
  }
  in_timer_ = false;
}

void Scheduler::switch_to(Task* next) {
  invariant((next == nullptr || next->state == Task::State::ready), "only a ready task can run");
  if (next == current_) return;
  Task& task = *std::exchange(current_, next);
  task.fiber.switch_to(next != nullptr ? next->fiber : host_);
}

}  // namespace verbstorm::sched
