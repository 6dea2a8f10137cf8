// The module's beginning, and the files under /proc/verbstorm. protocol.h describes them.

#include <linux/kfifo.h>
#include <linux/proc_fs.h>

#include "verbstorm.h"

DEFINE_RAW_SPINLOCK(vs_lock);

struct request_to_user_space {
  int fault;
  struct vs_place place;
};
static DEFINE_KFIFO(requests, struct request_to_user_space, 16);
static DECLARE_WAIT_QUEUE_HEAD(requests_changed);
static unsigned requests_made;
static unsigned requests_done;

void request_from_user_space(int fault, struct vs_place place, bool await) {
  unsigned number;

  scoped_guard(vs) {
    requests_made += kfifo_put(&requests, ((struct request_to_user_space){fault, place}));
    number = requests_made;
  }
  wake_up_all(&requests_changed);
  // The limit is for a change that needs a lock which this task holds.
  if (await) wait_event_timeout(requests_changed, READ_ONCE(requests_done) >= number, 2 * HZ);
}

static ssize_t read_request(struct file* file, char __user* into, size_t size, loff_t* position) {
  struct request_to_user_space request;
  char line[48];
  loff_t start = 0;

  if (wait_event_interruptible(requests_changed, kfifo_get(&requests, &request))) return -EINTR;
  return simple_read_from_buffer(
      into, size, &start, line,
      scnprintf(line, sizeof line, "%d %d %d\n", request.fault, request.place.side, request.place.path));
}

static int obey(const char* word, const char* rest) {
  if (!strcmp(word, "arm")) return faults_arm(rest);
  if (!strcmp(word, "place")) return places_add(rest);
  if (!strcmp(word, "reset")) {
    faults_reset();
    ledger_reset();
    return kstrtouint(rest, 10, &time_scale);
  }
  if (!strcmp(word, "step")) {
    faults_begin_step(rest);
  } else if (!strcmp(word, "say")) {
    journal("%s", rest);
  } else if (!strcmp(word, "done")) {
    WRITE_ONCE(requests_done, requests_done + 1);
    wake_up_all(&requests_changed);
  } else if (!strcmp(word, "expire")) {
    expire_waits();
  } else if (!strcmp(word, "disarm")) {
    faults_disarm();
  } else if (!strcmp(word, "shake")) {
    shake_off_swallowed_work();
  } else if (!strcmp(word, "settle")) {
    wait_for_quiet(SETTLING_TICKS);
  } else if (!strcmp(word, "leaks")) {
    ledger_report_leaks();
  } else {
    return -EINVAL;
  }
  return 0;
}

static ssize_t write_control(struct file* file, const char __user* from, size_t size, loff_t* position) {
  char line[448] = "";
  char* rest = line;
  const char* word;

  if (copy_from_user(line, from, min(size, sizeof line - 1))) return -EFAULT;
  word = strsep(&rest, " ");
  return obey(word, rest ?: "") ?: size;
}

static ssize_t read_control(struct file* file, char __user* into, size_t size, loff_t* position) {
  char line[80];
  int waiting = 0;

  scoped_guard(vs) {
    for (struct vs_object* object = ledger_next(NULL); object; object = ledger_next(object))
      waiting += object->state != VS_GONE && object->awaits_peer;
  }
  return simple_read_from_buffer(
      into, size, position, line,
      scnprintf(line, sizeof line, "%u %u %d %d %llu\n", faults_fired, harmful_faults_fired,
                atomic_read(&tasks_held), waiting, fired_set));
}

// Another module may be loaded at the same addresses.
static int on_module_change(struct notifier_block* block, unsigned long state, void* module) {
  if (state != MODULE_STATE_GOING) return NOTIFY_DONE;
  faults_forget_sites();
  cm_forget_handlers(module);
  return NOTIFY_DONE;
}

static int __init start(void) {
  static const struct proc_ops control = {.proc_read = read_control, .proc_write = write_control};
  static const struct proc_ops request_reader = {.proc_read = read_request};
  static const struct proc_ops journal_reader = {.proc_read = journal_read};
  static struct notifier_block module_watcher = {.notifier_call = on_module_change};
  struct proc_dir_entry* folder;
  const int error = journal_start() ?: work_start() ?: register_module_notifier(&module_watcher);

  if (error) return error;
  folder = proc_mkdir("verbstorm", NULL);
  proc_create("control", 0600, folder, &control);
  proc_create("requests", 0400, folder, &request_reader);
  proc_create("journal", 0400, folder, &journal_reader);
  return 0;
}
module_init(start);

MODULE_DESCRIPTION("Faults and checks for the kernel's users of RDMA");
MODULE_LICENSE("Dual MIT/GPL");
