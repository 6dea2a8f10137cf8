// Sleeps and timers, on virtual time.

#include <fcntl.h>
#include <sys/time.h>
#include <sys/timerfd.h>

#include "sim/process/kernel/calls.hpp"
#include "sim/process/kernel/files.hpp"

namespace verbstorm::process {
namespace {

using namespace std::chrono_literals;

// Anything this far off stands for never.
constexpr std::int64_t farthest_s = std::int64_t{1} << 32;

Duration length_of(const timespec& time) {
  if (time.tv_sec < 0 || time.tv_nsec < 0 || time.tv_nsec >= second_ns) throw CallFailed{EINVAL};
  return std::chrono::seconds(std::min(time.tv_sec, farthest_s)) + Duration(time.tv_nsec);
}

Time within_reach(Time time) {
  return time > 24h * 365 * 10 ? never : time;
}

timespec timespec_of(Duration length) {
  return {length.count() / second_ns, length.count() % second_ns};
}

itimerspec setting_of(Simulation& simulation, const Alarm& alarm) {
  const Duration left = alarm.due == never ? 0ns : std::max(alarm.due - simulation.now(), 1ns);
  return {timespec_of(alarm.interval), timespec_of(left)};
}

void set_alarm(Simulation& simulation, Alarm& alarm, Time due) {
  simulation.environment.cancel(std::exchange(alarm.timer, 0));
  alarm.due = due;
  if (due == never) return;
  alarm.timer = simulation.environment.call_at(due, [&simulation, &alarm] {
    alarm.timer = 0;
    const Time next = std::max(alarm.due + alarm.interval, simulation.now() + 10us);
    set_alarm(simulation, alarm, alarm.interval > 0ns ? next : never);
    alarm.ring();
  });
}

void set_alarm(Simulation& simulation, Alarm& alarm, const itimerspec& setting, bool absolute) {
  const Duration first = length_of(setting.it_value);
  alarm.interval = length_of(setting.it_interval);
  const Time due = absolute ? first - Duration(clock_start_ns(alarm.clock)) : simulation.now() + first;
  set_alarm(simulation, alarm, first == 0ns ? never : within_reach(std::max(due, simulation.now())));
}

// timer_settime and timerfd_settime have the same arguments, and so have the two that get.
Word exchange_setting(Call& call, Alarm& alarm, bool sets) {
  if (const Word old = call.args[sets ? 3 : 1]) call.thread.write(old, setting_of(call.simulation(), alarm));
  if (sets) {
    set_alarm(call.simulation(), alarm, call.thread.read<itimerspec>(call.args[2]),
              (call.args[1] & TIMER_ABSTIME) != 0);
  }
  return 0;
}

class TimerFile final : public File {
 public:
  TimerFile(Simulation& simulation, Word clock) : File(simulation) {
    alarm_.clock = clock;
    alarm_.ring = [this] {
      ++expiries_;
      set_ready(true);
    };
  }

  Word read(Call& call, Transfer& transfer) override {
    if (transfer.size() < sizeof expiries_) return -EINVAL;
    if (expiries_ == 0) return -EAGAIN;
    const std::uint64_t count = std::exchange(expiries_, 0);
    set_ready(false);
    return transfer.scatter(call.thread, &count, sizeof count);
  }

  Reply control(Call& call) override {
    if (call.number != SYS_timerfd_settime && call.number != SYS_timerfd_gettime) return -ENOTSOCK;
    if (call.number == SYS_timerfd_settime) {
      expiries_ = 0;
      set_ready(false);
    }
    return exchange_setting(call, alarm_, call.number == SYS_timerfd_settime);
  }

  void release() override { set_alarm(simulation_, alarm_, never); }

 private:
  Alarm alarm_;
  std::uint64_t expiries_ = 0;
};

Word create_timer(Call& call) {
  Simulation& simulation = call.simulation();
  Process& process = call.thread.process;
  const Word number = ++process.last_timer;
  sigevent how{
      .sigev_value = {static_cast<int>(number)}, .sigev_signo = SIGALRM, .sigev_notify = SIGEV_SIGNAL};
  if (call.args[1] != 0) how = call.thread.read<sigevent>(call.args[1]);
  Alarm& alarm = process.timers[number];
  alarm.clock = call.number_at(0);
  alarm.ring = [&simulation, &process, how] {
    siginfo_t details{.si_signo = how.sigev_signo, .si_code = SI_TIMER};
    details.si_value = how.sigev_value;
    Thread* target =
        how.sigev_notify == SIGEV_THREAD_ID ? simulation.find_thread(how._sigev_un._tid) : nullptr;
    if (how.sigev_notify == SIGEV_SIGNAL || target != nullptr)
      send_signal(simulation, process, details, target);
  };
  call.thread.write(call.args[2], static_cast<int>(number));
  return 0;
}

}  // namespace

Time deadline_after(Thread& thread, Word timespec_at) {
  if (timespec_at == 0) return never;
  return within_reach(thread.simulation.now() + length_of(thread.read<timespec>(timespec_at)));
}

Time deadline_at(Thread& thread, Word timespec_at, Word clock) {
  if (timespec_at == 0) return never;
  return within_reach(length_of(thread.read<timespec>(timespec_at)) - Duration(clock_start_ns(clock)));
}

void stop_alarms(Simulation& simulation, Process& process, bool real_timer_too) {
  if (real_timer_too) set_alarm(simulation, process.real_timer, never);
  for (auto& [number, alarm] : process.timers) set_alarm(simulation, alarm, never);
}

Reply sleep_call(Call& call) {
  Thread& thread = call.thread;
  const std::size_t first = call.number == SYS_clock_nanosleep ? 2 : 0;
  const bool absolute = first != 0 && (call.args[1] & TIMER_ABSTIME) != 0;
  const Word given = call.args.at(first);
  const Time deadline =
      absolute ? deadline_at(thread, given, call.number_at(0)) : deadline_after(thread, given);
  const Reply reply = thread.block({nullptr, "the end of a sleep", deadline}, [] { return std::nullopt; });
  if (const Word left = call.args.at(first + 1); reply.result == -EINTR && left != 0 && !absolute)
    thread.write(left, timespec_of(std::max(deadline - call.simulation().now(), 0ns)));
  return reply;
}

Reply interval_timer(Call& call) {
  Simulation& simulation = call.simulation();
  Process& process = call.thread.process;
  Alarm& alarm = process.real_timer;
  alarm.ring = [&simulation, &process] {
    send_signal(simulation, process, {.si_signo = SIGALRM, .si_code = SI_KERNEL});
  };
  const itimerspec before = setting_of(simulation, alarm);
  if (call.number == SYS_alarm) {
    set_alarm(simulation, alarm, {{}, {static_cast<std::uint32_t>(call.args[0]), 0}}, false);
    return before.it_value.tv_sec + (before.it_value.tv_nsec != 0 ? 1 : 0);
  }
  // The other two count processor time, of which none is used.
  const bool real = call.number_at(0) == ITIMER_REAL;
  const bool sets = call.number == SYS_setitimer;
  if (real && sets) {
    const auto given = call.args[1] != 0 ? call.thread.read<itimerval>(call.args[1]) : itimerval{};
    const auto finer = [](timeval time) { return timespec{time.tv_sec, time.tv_usec * 1000}; };
    set_alarm(simulation, alarm, {finer(given.it_interval), finer(given.it_value)}, false);
  }
  const auto coarser = [](timespec time) { return timeval{time.tv_sec, time.tv_nsec / 1000}; };
  if (const Word old = call.args[sets ? 2 : 1])
    call.thread.write(old,
                      real ? itimerval{coarser(before.it_interval), coarser(before.it_value)} : itimerval{});
  return 0;
}

Reply posix_timer(Call& call) {
  if (call.number == SYS_timer_create) return create_timer(call);
  std::map<Word, Alarm>& timers = call.thread.process.timers;
  const auto found = timers.find(call.number_at(0));
  if (found == timers.end()) return -EINVAL;
  if (call.number == SYS_timer_settime || call.number == SYS_timer_gettime)
    return exchange_setting(call, found->second, call.number == SYS_timer_settime);
  if (call.number == SYS_timer_delete) {
    set_alarm(call.simulation(), found->second, never);
    timers.erase(found);
  }
  return 0;
}

Reply make_timerfd(Call& call) {
  Simulation& simulation = call.simulation();
  return simulation.files->open(call.thread, std::make_shared<TimerFile>(simulation, call.number_at(0)),
                                call.number_at(1));
}

}  // namespace verbstorm::process
