// Time. The modules' waits are shortened, and their timeouts can be made to run out at once. Either gives
// only what a slower machine could: a wait that ends before the thing that it waits for.

#include <linux/delay.h>
#include <linux/sched/signal.h>

#include "verbstorm.h"

// A shorter wait is a pause, and no timeout.
#define SHORTEST_TIMEOUT (HZ / 2)
#define LONGEST_SETTLING (2 * HZ)

unsigned time_scale = 1;

struct waiter {
  struct list_head link;
  struct task_struct* task;
  bool expired;
};
static LIST_HEAD(waiters);

static unsigned long passages[VS_POINTS];

unsigned long shortened(unsigned long time) {
  return time >= MAX_SCHEDULE_TIMEOUT ? time : DIV_ROUND_UP(time, time_scale);
}

void note_activity(int point) {
  WRITE_ONCE(passages[point], passages[point] + 1);
}

static unsigned long passages_of(u64 points) {
  unsigned long sum = 0;

  for (int point = 0; point < VS_POINTS; ++point)
    sum += points & BIT_ULL(point) ? READ_ONCE(passages[point]) : 0;
  return sum;
}

void wait_for_points(u64 points, unsigned long limit) {
  const unsigned long before = passages_of(points);
  const unsigned long end = jiffies + limit;

  do {
    schedule_timeout_idle(1);
  } while (passages_of(points) == before && time_before(jiffies, end));
}

static bool another_task_runs(void) {
  struct task_struct *process, *thread;

  guard(rcu)();
  for_each_process_thread(process, thread) {
    if (thread != current && task_is_running(thread)) return true;
  }
  return false;
}

// Counts only ticks in which the guest has nothing else to do, so that a busy host does not cut it short.
void wait_for_quiet(int idle_ticks) {
  const unsigned long end = jiffies + LONGEST_SETTLING;

  for (int idle = 0; idle < idle_ticks && time_before(jiffies, end);) {
    const unsigned long before = passages_of(U64_MAX);

    schedule_timeout_idle(1);
    idle = passages_of(U64_MAX) != before ? 0 : idle + !another_task_runs();
  }
}

void expire_waits(void) {
  struct waiter* waiter;

  guard(vs)();
  list_for_each_entry(waiter, &waiters, link) {
    waiter->expired = true;
    wake_up_process(waiter->task);
  }
}

// Returns what is left of `time`, or the error of a signal.
static long timed_wait(long (*wait)(struct completion*, unsigned long), struct completion* completion,
                       unsigned long time, unsigned long caller) {
  struct waiter waiter = {.task = current};
  const unsigned long end = jiffies + shortened(time);
  long left;

  if (time >= MAX_SCHEDULE_TIMEOUT) return wait(completion, time);
  if (time < SHORTEST_TIMEOUT) {
    left = wait(completion, shortened(time));
    return left > 0 ? min_t(long, left* time_scale, time ?: 1) : left;
  }
  scoped_guard(vs) list_add(&waiter.link, &waiters);
  // A wait for a completion sleeps on when it is woken, so it is made of short ones.
  do {
    left = wait(completion, completion ? 2 : shortened(time));
  } while (completion && !left && !READ_ONCE(waiter.expired) && time_before(jiffies, end));
  scoped_guard(vs) list_del(&waiter.link);
  if (left < 0) return left;
  if (left && (completion || !waiter.expired))
    return clamp_t(long, (long)(end - jiffies) * time_scale, 1, time);
  journal("timeout\t%pB\t%u", (void*)caller, jiffies_to_msecs(time));
  return 0;
}

static long plain_wait(struct completion* none, unsigned long time) {
  return schedule_timeout(time);
}

long vs_schedule_timeout(long time) {
  return timed_wait(plain_wait, NULL, time, _RET_IP_);
}
EXPORT_SYMBOL_GPL(vs_schedule_timeout);

#define COMPLETION_WAIT(function)                                                  \
  static long call_##function(struct completion* completion, unsigned long time) { \
    return function(completion, time);                                             \
  }                                                                                \
  long vs_##function(struct completion* completion, unsigned long time) {          \
    return timed_wait(call_##function, completion, time, _RET_IP_);                \
  }                                                                                \
  EXPORT_SYMBOL_GPL(vs_##function)
COMPLETION_WAIT(wait_for_completion_timeout);
COMPLETION_WAIT(wait_for_completion_interruptible_timeout);
COMPLETION_WAIT(wait_for_completion_killable_timeout);

void vs_msleep(unsigned milliseconds) {
  msleep(shortened(milliseconds));
}
EXPORT_SYMBOL_GPL(vs_msleep);

unsigned long vs_msleep_interruptible(unsigned milliseconds) {
  return min_t(unsigned long, msleep_interruptible(shortened(milliseconds)) * time_scale, milliseconds);
}
EXPORT_SYMBOL_GPL(vs_msleep_interruptible);

#define SLEEP(function)                                                        \
  long vs_##function(long time) {                                              \
    const long left = function(shortened(time));                               \
    return time == MAX_SCHEDULE_TIMEOUT ? left : min(left * time_scale, time); \
  }                                                                            \
  EXPORT_SYMBOL_GPL(vs_##function)
SLEEP(schedule_timeout_interruptible);
SLEEP(schedule_timeout_uninterruptible);
SLEEP(schedule_timeout_killable);
SLEEP(schedule_timeout_idle);

#define DELAYED_WORK(function)                                                           \
  bool vs_##function(int cpu, struct workqueue_struct* queue, struct delayed_work* work, \
                     unsigned long delay) {                                              \
    return function(cpu, queue, work, shortened(delay));                                 \
  }                                                                                      \
  EXPORT_SYMBOL_GPL(vs_##function)
DELAYED_WORK(queue_delayed_work_on);
DELAYED_WORK(mod_delayed_work_on);
