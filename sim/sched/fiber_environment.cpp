#include "sim/sched/fiber_environment.hpp"

#include <fmt/core.h>

namespace verbstorm::sched {

Time FiberEnvironment::now() {
  const tsan::Unobserved unobserved;
  return scheduler_.now();
}

TaskId FiberEnvironment::task() {
  const tsan::Unobserved unobserved;
  return scheduler_.current();
}

Label FiberEnvironment::label() {
  const tsan::Unobserved unobserved;
  return scheduler_.label();
}

void FiberEnvironment::scheduling_point(ObjectRef object) {
  const tsan::Unobserved unobserved;
  scheduler_.point(object);
  // librdmacm's own locks order its callers: above all, a destroy comes after the last acknowledgement.
  if (object.kind == ObjectKind::id || object.kind == ObjectKind::event ||
      object.kind == ObjectKind::event_channel) {
    tsan::acquire(this);
    tsan::release(this);
  }
}

bool FiberEnvironment::wait(WaitQueue& queue, Time deadline, WaitReason reason) {
  const bool in_time = scheduler_.wait(&queue, deadline, reason);
  tsan::acquire(this);
  return in_time;
}

std::string FiberEnvironment::describe(const Sleeper& sleeper) {
  std::string line = fmt::format("\"{}\" waits for", task_name(sleeper.task));
  if (*sleeper.reason.what != '\0') line += fmt::format(" {}", sleeper.reason.what);
  if (sleeper.reason.object) line += fmt::format(" {}", to_string(sleeper.reason.object));
  if (sleeper.holder != 0) {
    line += fmt::format("{} \"{}\"", sleeper.reason.object ? ", held by" : "", task_name(sleeper.holder));
  }
  return line;
}

std::vector<std::string> FiberEnvironment::describe_waits() {
  std::vector<std::string> lines;
  for (const Sleeper& sleeper : scheduler_.sleepers()) {
    if (sleeper.task != scheduler_.current()) lines.push_back(describe(sleeper));
  }
  return lines;
}

TimerId FiberEnvironment::call_at(Time time, std::function<void()> action) {
  return scheduler_.timers().add(time, std::move(action));
}

void FiberEnvironment::set_ready(int signal, Source source, bool ready) {
  descriptors_.set_ready(signal, static_cast<std::uint8_t>(source), ready);
}

}  // namespace verbstorm::sched
