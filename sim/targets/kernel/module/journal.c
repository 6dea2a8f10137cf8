// The journal, and the kernel's log with it. Each line has left the guest through QEMU's debug port by the
// time that the writer goes on, so a panic loses nothing. A reader inside the guest can have a copy of the
// records.

#include <linux/console.h>
#include <linux/delay.h>
#include <linux/io.h>
#include <linux/kfifo.h>
#include <linux/sched/clock.h>
#include <linux/stacktrace.h>
#include <linux/vmalloc.h>

#include "verbstorm.h"

enum { DEBUG_PORT = 0xe9, BUFFER_SIZE = 8 << 20, DEEPEST_STACK = 32 };

static bool buffered;
module_param(buffered, bool, 0444);

static DEFINE_RAW_SPINLOCK(output_lock);
static struct kfifo buffer;

static void put(const char* text, size_t length) {
  unsigned long flags;
  bool locked;

  local_irq_save(flags);
  // A panic may have stopped the other processor with the lock in its hands.
  for (int tries = 0; !(locked = raw_spin_trylock(&output_lock)) && tries < 100000; udelay(1))
    tries += oops_in_progress != 0;
  outsb(DEBUG_PORT, text, length);
  if (buffered && *text == '@' && kfifo_avail(&buffer) >= length) kfifo_in(&buffer, text, length);
  if (locked) raw_spin_unlock(&output_lock);
  local_irq_restore(flags);
}

void journal(const char* format, ...) {
  char line[512];
  va_list arguments;
  size_t length = scnprintf(line, sizeof line, "@%llu\t%d\t%s\t", local_clock() / NSEC_PER_USEC,
                            in_task() ? current->pid : 0, in_task() ? current->comm : "softirq");

  va_start(arguments, format);
  length += vscnprintf(line + length, sizeof line - length - 1, format, arguments);
  va_end(arguments);
  line[length++] = '\n';
  put(line, length);
}

void journal_own_stack(const char* title) {
  unsigned long addresses[DEEPEST_STACK];
  const unsigned depth = stack_trace_save(addresses, DEEPEST_STACK, 0);

  journal("stack\t%s", title);
  for (unsigned at = 0; at < depth; ++at) journal("frame\t%pB", (void*)addresses[at]);
}

ssize_t journal_read(struct file* file, char __user* into, size_t size, loff_t* position) {
  unsigned copied = 0;

  if (!buffered) return 0;
  return kfifo_to_user(&buffer, into, size, &copied) ?: copied;
}

static void write_log(struct console* console, const char* text, unsigned length) {
  put(text, length);
}

// An extended console gets each line as /dev/kmsg gives it, time stamp included.
static struct console log_console = {
    .name = "verbstorm", .write = write_log, .flags = CON_ENABLED | CON_EXTENDED, .index = -1};

int journal_start(void) {
  void* storage;

  register_console(&log_console);
  if (!buffered) return 0;
  storage = vmalloc(BUFFER_SIZE);
  return storage ? kfifo_init(&buffer, storage, BUFFER_SIZE) : -ENOMEM;
}
