#include "sim/targets/rtrs/run/thread_runtime.hpp"

#include <fmt/core.h>

#include <utility>

namespace verbstorm::scenario {

namespace rt = rtrs::rt;
using namespace std::chrono_literals;

thread_local ThreadRuntime::Activity* ThreadRuntime::own_ = nullptr;

class ThreadRuntime::Waiting {
 public:
  Waiting(const char* what, void* site) { set(what, site); }
  ~Waiting() { set(nullptr, nullptr); }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

 private:
  static void set(const char* what, void* site) {
    if (own_ == nullptr) return;
    own_->site.store(site, std::memory_order_relaxed);
    own_->waits_for.store(what, std::memory_order_relaxed);
  }
};

ThreadRuntime::ThreadRuntime(ThreadEnvironment& environment, Stage& stage, HeapWatch& heap, int paths,
                             bool holds)
    : BenchRuntime(stage, heap, paths, false), environment_(environment), holds_(holds) {}

void ThreadRuntime::run_as_task(const char* name, const std::function<void()>& body) {
  std::unique_lock guard(environment_);
  const auto activity = activities_.emplace(activities_.end());
  activity->task = environment_.task();
  activity->name = name;
  own_ = &*activity;
  guard.unlock();
  environment_.name_task(name);
  set_label(label());
  body();
  guard.lock();
  own_ = nullptr;
  activities_.erase(activity);
}

std::vector<std::string> ThreadRuntime::describe_waits() {
  std::vector<std::string> lines;
  for (const Activity& activity : activities_) {
    const char* what = activity.waits_for.load(std::memory_order_relaxed);
    std::string line = fmt::format("\"{}\" ", environment_.task_name(activity.task));
    line +=
        what != nullptr ? fmt::format("waits for {}", what) : "is running, asleep or inside a library call";
    const std::vector<Frame> frames = symbolise({{activity.site.load(std::memory_order_relaxed)}, 1});
    if (what != nullptr && !frames.empty()) line += " at " + location(frames.back());
    lines.push_back(std::move(line));
  }
  return lines;
}

rt::ThreadHandle ThreadRuntime::spawn(const char* name, std::function<void()> body) {
  if (denies_thread(name, __builtin_return_address(0))) return 0;
  return standard_.spawn(name, [this, name, inherited = environment_.label(), body = std::move(body)] {
    environment_.set_label(inherited);
    run_as_task(name, body);
  });
}

void ThreadRuntime::join(rt::ThreadHandle thread) {
  const Waiting waiting("a thread to end", __builtin_return_address(0));
  standard_.join(thread);
}

void ThreadRuntime::lock(rt::MutexState& mutex) {
  if (holds_) maybe_hold(__builtin_return_address(0));
  const Waiting waiting("a mutex", __builtin_return_address(0));
  standard_.lock(mutex);
}

void ThreadRuntime::unlock(rt::MutexState& mutex) {
  standard_.unlock(mutex);
  if (holds_) maybe_hold(__builtin_return_address(0));
}

bool ThreadRuntime::wait(rt::ConditionState& condition, rt::MutexState& mutex, Time deadline,
                         const std::function<bool()>& ready) {
  const Waiting waiting("a condition", __builtin_return_address(0));
  return standard_.wait(condition, mutex, on_standard_clock(deadline), ready);
}

int ThreadRuntime::poll(std::span<pollfd> descriptors, Time deadline) {
  const Waiting waiting("an event", __builtin_return_address(0));
  return standard_.poll(descriptors, on_standard_clock(deadline));
}

void ThreadRuntime::set_label(rt::Label label) {
  const Label own = to_bench(label);
  environment_.set_label(own);
  if (own_ == nullptr || own.side == Side::none || std::exchange(own_->side, own.side) == own.side) return;
  environment_.name_task(fmt::format("{}: {}", name(own.side), own_->name));
}

Time ThreadRuntime::on_standard_clock(Time deadline) const {
  const Duration start = environment_.start().time_since_epoch();
  return deadline >= never - start ? never : start + deadline;
}

void ThreadRuntime::maybe_hold(const void* site) {
  constexpr std::uint32_t odds = 100;
  constexpr Duration longest = 512ms;
  const std::lock_guard guard(environment_);
  // Within a page, an address does not depend on where the library was loaded.
  const std::uint32_t visits = novelty_.visit(reinterpret_cast<std::uintptr_t>(site) % 4096);
  Random random(environment_.random());
  if (holds_left_ == 0 || !random.one_in(odds * visits)) return;
  --holds_left_;
  const Duration length = longest / (1U << random.below(10));
  record_pause(length);
  WaitQueue nobody;
  const Time end = environment_.now() + length;
  environment_.begin_injected_delay();
  while (environment_.wait(nobody, end, {"the end of a hold", {}})) continue;
  environment_.end_injected_delay();
}

}  // namespace verbstorm::scenario
