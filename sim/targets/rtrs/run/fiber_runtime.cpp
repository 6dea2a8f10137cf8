#include "sim/targets/rtrs/run/fiber_runtime.hpp"

#include <algorithm>
#include <cassert>
#include <cerrno>

#include "sim/targets/rtrs/referee/referee.hpp"
#include "sim/targets/rtrs/run/hang.hpp"
#include "sim/targets/rtrs/run/heap_watch.hpp"

namespace verbstorm::scenario {

namespace rt = rtrs::rt;
namespace tsan = sched::tsan;

// What is kept in a mutex's or a condition's bytes.
struct FiberRuntime::Waitable {
  std::uint32_t id;
  TaskId owner;
  WaitQueue queue;

  template <typename State>
  static Waitable& in(State& state) {
    static_assert(sizeof(Waitable) <= sizeof state.bytes);
    return *std::launder(reinterpret_cast<Waitable*>(state.bytes));
  }
};

namespace {

constexpr std::uint8_t wakeup_source = 1;

std::uint32_t last_id = 0;

}  // namespace

FiberRuntime::FiberRuntime(sched::FiberEnvironment& environment, Stage& stage, HeapWatch& heap, int paths)
    : BenchRuntime(stage, heap, paths, true),
      environment_(environment),
      scheduler_(environment.scheduler()),
      descriptors_(environment.descriptors()) {
  if (last_id > UINT32_MAX / 2) last_id = 0;
  id_base_ = last_id;
  scheduler_.on_pause([this](Duration length) { record_pause(length); });
  // ThreadSanitizer would take the tests for some task's accesses.
  if (!tsan::enabled) scheduler_.on_lull([this] { find_lost_wakeups(); });
}

// A timeout, or a notification that was meant for something else, would soon hide one.
void FiberRuntime::find_lost_wakeups() {
  // Whoever is kept inside a CM call may be on its way to notify.
  if (stage().referee == nullptr || stage().referee->in_blocking_call()) return;
  for (const Waiter& waiter : waiters_) {
    if (waiter.mutex->owner != 0 || !(*waiter.ready)()) continue;
    return stage().recorder.report(explain_lost_wakeup(waiter.task, environment_, stage()));
  }
}

rt::ThreadHandle FiberRuntime::spawn(const char* name, std::function<void()> body) {
  const tsan::Unobserved unobserved;
  if (denies_thread(name, __builtin_return_address(0))) return 0;
  if (is_in_the_stack(__builtin_return_address(0))) {
    body = [this, work = std::move(body)] {
      work();
      const tsan::Unobserved ending;
      if (stage().referee != nullptr) stage().referee->unjoined.push_back(scheduler_.current());
    };
  }
  const TaskId task = scheduler_.spawn(name, std::move(body));
  scheduler_.point({ObjectKind::task, task});
  return task;
}

void FiberRuntime::join(rt::ThreadHandle thread) {
  const tsan::Unobserved unobserved;
  scheduler_.join(static_cast<TaskId>(thread));
  if (stage().referee != nullptr) std::erase(stage().referee->unjoined, thread);
}

std::uintptr_t FiberRuntime::current_thread() {
  return environment_.task();
}

// Objects are numbered at first use. One in static storage still has a number from an earlier run in this
// process, which lies outside this run's range.
ObjectRef FiberRuntime::identify(ObjectKind kind, std::uint32_t& id) {
  if (id <= id_base_ || id > last_id) id = ++last_id;
  return {kind, id - id_base_};
}

void FiberRuntime::lock(rt::MutexState& mutex) {
  const tsan::Unobserved unobserved;
  Waitable& state = Waitable::in(mutex);
  scheduler_.point(identify(ObjectKind::mutex, state.id));
  acquire(state);
}

// What follows an unlock may be plain memory that the lock no longer protects, so others get a turn first.
void FiberRuntime::unlock(rt::MutexState& mutex) {
  const tsan::Unobserved unobserved;
  Waitable& state = Waitable::in(mutex);
  const ObjectRef object = identify(ObjectKind::mutex, state.id);
  let_go(state);
  scheduler_.point(object);
}

void FiberRuntime::acquire(Waitable& mutex) {
  while (mutex.owner != 0) {
    scheduler_.wait(&mutex.queue, never, {"", identify(ObjectKind::mutex, mutex.id)}, &mutex.owner);
  }
  mutex.owner = scheduler_.current();
  tsan::acquire(&mutex);
}

void FiberRuntime::let_go(Waitable& mutex) {
  assert(mutex.owner == scheduler_.current() && "a mutex was unlocked by a thread that does not hold it");
  tsan::release(&mutex);
  mutex.owner = 0;
  scheduler_.wake_first(mutex.queue);
}

bool FiberRuntime::wait(rt::ConditionState& condition, rt::MutexState& mutex, Time deadline,
                        const std::function<bool()>& ready) {
  const tsan::Unobserved unobserved;
  Waitable& state = Waitable::in(condition);
  const ObjectRef object = identify(ObjectKind::condition, state.id);
  // A notifier that does not take the lock can slip in between the caller's test and its sleep.
  scheduler_.point(object);
  let_go(Waitable::in(mutex));
  const TaskId self = scheduler_.current();
  waiters_.push_back({self, &Waitable::in(mutex), &ready});
  const bool in_time = scheduler_.wait(&state.queue, deadline, {"", object});
  waiters_.erase(std::ranges::find(waiters_, self, &Waiter::task));
  // It has only just been chosen, and has done nothing since.
  acquire(Waitable::in(mutex));
  return in_time;
}

void FiberRuntime::notify_one(rt::ConditionState& condition) {
  const tsan::Unobserved unobserved;
  scheduler_.wake_first(Waitable::in(condition).queue);
}

void FiberRuntime::notify_all(rt::ConditionState& condition) {
  const tsan::Unobserved unobserved;
  scheduler_.wake_all(Waitable::in(condition).queue);
}

void FiberRuntime::touch(rt::AtomicState& atomic) {
  const tsan::Unobserved unobserved;
  scheduler_.point(identify(ObjectKind::atomic, atomic.id));
}

Time FiberRuntime::now() {
  return environment_.now();
}

void FiberRuntime::sleep_until(Time deadline) {
  const tsan::Unobserved unobserved;
  while (scheduler_.wait(nullptr, deadline, {"time to pass", {}})) continue;
}

void FiberRuntime::yield() {
  const tsan::Unobserved unobserved;
  scheduler_.yield();
}

std::uint64_t FiberRuntime::random() {
  const tsan::Unobserved unobserved;
  return environment_.random();
}

int FiberRuntime::poll(std::span<pollfd> descriptors, Time deadline) {
  const tsan::Unobserved unobserved;
  return descriptors_.poll(descriptors, deadline);
}

int FiberRuntime::set_nonblocking(int descriptor) {
  const tsan::Unobserved unobserved;
  return descriptors_.set_nonblocking(descriptor) ? 0 : -EBADF;
}

int FiberRuntime::open_wakeup() {
  const tsan::Unobserved unobserved;
  return denies_descriptor(__builtin_return_address(0)) ? -EMFILE : descriptors_.open();
}

void FiberRuntime::raise_wakeup(int descriptor) {
  const tsan::Unobserved unobserved;
  descriptors_.set_ready(descriptor, wakeup_source, true);
  scheduler_.point(sched::Descriptors::object(descriptor));
}

void FiberRuntime::clear_wakeup(int descriptor) {
  const tsan::Unobserved unobserved;
  scheduler_.point(sched::Descriptors::object(descriptor));
  descriptors_.set_ready(descriptor, wakeup_source, false);
}

void FiberRuntime::close_wakeup(int descriptor) {
  const tsan::Unobserved unobserved;
  descriptors_.close(descriptor);
}

void FiberRuntime::set_label(rt::Label label) {
  const tsan::Unobserved unobserved;
  scheduler_.set_label(to_bench(label));
}

}  // namespace verbstorm::scenario
