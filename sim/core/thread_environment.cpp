#include "sim/core/thread_environment.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <utility>

#include "sim/core/fatal_signal.hpp"

#include "sim/core/own_call.hpp"

namespace verbstorm {
namespace {

// A thread can outlive an environment, so its identity says which one it belongs to.
struct Identity {
  std::uint64_t generation = 0;
  TaskId task = 0;
  Label label;
};
[[gnu::tls_model("initial-exec")]] thread_local Identity identity;
std::atomic<std::uint64_t> last_generation{0};

}  // namespace

ThreadEnvironment::ThreadEnvironment(std::uint64_t seed, std::chrono::steady_clock::time_point start)
    : Environment(true), generation_(++last_generation), start_(start), random_(seed) {
  std::getline(std::ifstream("/proc/self/comm"), inherited_name_);
}

ThreadEnvironment::~ThreadEnvironment() {
  {
    const std::lock_guard guard(mutex_);
    stopping_ = true;
  }
  timers_changed_.notify_all();
  if (timer_thread_.joinable()) timer_thread_.join();
  for (const auto& [signal, sources] : signals_) ::close(signal);
}

void ThreadEnvironment::name_task(std::string name) {
  const std::lock_guard guard(mutex_);
  names_[task()] = std::move(name);
}

void ThreadEnvironment::set_label(Label label) {
  task();
  identity.label = label;
}

Time ThreadEnvironment::now() {
  return std::chrono::steady_clock::now() - start_;
}

TaskId ThreadEnvironment::task() {
  if (identity.generation != generation_) identity = {generation_, ++last_task_, {}};
  return identity.task;
}

Label ThreadEnvironment::label() {
  return identity.generation == generation_ ? identity.label : Label{};
}

std::string ThreadEnvironment::task_name(TaskId task) {
  if (task == 0) return "bench";
  if (const auto given = names_.find(task); given != names_.end()) return given->second;
  if (identity.generation == generation_ && identity.task == task) learn_own_name();
  const auto own = own_names_.find(task);
  if (own == own_names_.end()) return fmt::format("thread {}", task);
  const auto namesake = [&](const auto& other) { return other.second == own->second; };
  return std::any_of(own_names_.begin(), own, namesake) ? fmt::format("{} #{}", own->second, task)
                                                        : own->second;
}

void ThreadEnvironment::learn_own_name() {
  std::array<char, 16> name{};
  if (own_call(SYS_prctl, PR_GET_NAME, name.data()) == 0 && name[0] != 0 && name.data() != inherited_name_)
    own_names_[identity.task] = name.data();
}

bool ThreadEnvironment::wait(WaitQueue& queue, Time deadline, WaitReason reason) {
  waits_[task()] = reason;
  ++queue.waiters;
  bool in_time = true;
  if (deadline == never) {
    changed_.wait(mutex_);
  } else {
    in_time = changed_.wait_until(mutex_, start_ + deadline) == std::cv_status::no_timeout;
  }
  waits_.erase(task());  // The queue may be gone by now.
  return in_time;
}

void ThreadEnvironment::notify_all(WaitQueue& queue) {
  if (std::exchange(queue.waiters, 0) > 0) changed_.notify_all();
}

std::vector<std::string> ThreadEnvironment::describe_waits() {
  std::vector<std::string> lines;
  lines.reserve(waits_.size());
  for (const auto& [waiter, reason] : waits_) {
    lines.push_back(fmt::format("\"{}\" waits for {}{}{}", task_name(waiter), reason.what,
                                reason.object ? " " : "", to_string(reason.object)));
  }
  return lines;
}

TimerId ThreadEnvironment::call_at(Time time, std::function<void()> action) {
  const TimerId timer = ++last_timer_;
  if (time == never) return timer;
  if (!std::exchange(timers_running_, true)) start_timer_thread();
  const auto added = timers_.emplace(std::pair{time, timer}, std::move(action)).first;
  timer_times_.emplace(timer, time);
  if (added == timers_.begin()) timers_changed_.notify_all();
  return timer;
}

void ThreadEnvironment::cancel(TimerId timer) {
  if (const auto node = timer_times_.extract(timer)) timers_.erase({node.mapped(), timer});
  if (timers_.empty()) timers_changed_.notify_all();
}

void ThreadEnvironment::start_timer_thread() {
  if (timer_thread_.joinable()) timer_thread_.join();
  sigset_t all;  // The program's signals are for the program's threads.
  sigset_t before;
  sigfillset(&all);
  for (const int fatal : fatal_signals) sigdelset(&all, fatal);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  timer_thread_ = std::thread([this] { run_timers(); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// Ends with the last timer, so that it never keeps alive a process whose own threads have gone.
void ThreadEnvironment::run_timers() {
  identity = {generation_, 0, {}};
  pthread_setname_np(pthread_self(), timer_thread_name);
  const std::lock_guard guard(mutex_);
  while (!stopping_ && !timers_.empty()) {
    if (const Time due = timers_.begin()->first.first; due > now()) {
      timers_changed_.wait_until(mutex_, start_ + due);
    } else {
      const auto node = timers_.extract(timers_.begin());
      timer_times_.erase(node.key().second);
      node.mapped()();
    }
  }
  timers_running_ = false;
}

int ThreadEnvironment::open_signal() {
  const int signal = ::eventfd(0, EFD_CLOEXEC);
  if (signal >= 0) signals_[signal] = 0;
  return signal;
}

void ThreadEnvironment::set_ready(int signal, Source source, bool ready) {
  const auto found = signals_.find(signal);
  if (found == signals_.end()) return;
  const auto bit = static_cast<std::uint8_t>(source);
  const bool was_ready = found->second != 0;
  found->second = static_cast<std::uint8_t>(ready ? found->second | bit : found->second & ~bit);
  if (ready) {
    ::eventfd_write(signal, 1);  // Also when ready already: edge-triggered epoll wants each new event.
  } else if (was_ready && found->second == 0) {
    eventfd_t count = 0;
    ::eventfd_read(signal, &count);
  }
}

bool ThreadEnvironment::is_nonblocking(int signal) {
  return (::fcntl(signal, F_GETFL) & O_NONBLOCK) != 0;
}

void ThreadEnvironment::close_signal(int signal) {
  if (signals_.erase(signal) != 0) ::close(signal);
}

}  // namespace verbstorm
