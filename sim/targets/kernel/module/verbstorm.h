#pragma once

// The module that stands between the modules under test and the kernel. They are loaded with each import
// NAME renamed to vs_NAME, if this module exports that.
//
// It assumes that it runs in a throwaway guest, and is never unloaded. It holds a task only where the task
// may sleep, and fails only what could really fail.

#include <linux/module.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "protocol.h"

enum vs_side { VS_NO_SIDE, VS_CLIENT, VS_SERVER };
enum vs_kind { VS_NOTHING, VS_ID, VS_PD, VS_CQ, VS_QP, VS_MR, VS_SRQ, VS_KINDS };
enum { VS_SITE_SIZE = 160, VS_MOST_OBJECTS = 4 };

struct vs_place {
  enum vs_side side;
  int path;  // -1 if it is unknown.
};

// Addresses come back, and numbers do not. Number 0 is an object that the ledger does not know.
struct vs_ref {
  enum vs_kind kind;
  const void* address;
  unsigned number;
};

struct vs_object {
  struct hlist_node link;
  struct vs_ref ref;
  enum { VS_ALIVE, VS_DYING, VS_GONE } state;
  struct vs_place place;
  struct vs_ref uses[VS_MOST_OBJECTS];
  char made_at[VS_SITE_SIZE];
  char destroyed_at[VS_SITE_SIZE];
  int shares;  // Of a CQ from the pool.
  bool break_pending;
  // Of an id.
  bool connecting;   // The peer can make the CM touch its QP.
  bool awaits_peer;  // On the CM's own timers, which are not shortened.
  bool disconnected;
  bool refused;  // A fault has told its owner that it never connected.
  // Of a QP.
  bool broken;          // What completes from now on is flushed.
  bool swallowed_work;  // A fault has lost a request, and no error need have told of it.
  int drains;           // Under way.
};

// One passage of a point. The wrapper fills in the first group.
struct vs_call {
  int point;
  unsigned long address;  // Of the caller, or of the handler that is about to be called.
  struct vs_ref objects[VS_MOST_OBJECTS];
  struct ib_device* device;
  struct vs_place place;
  bool may_sleep;
  bool may_fail;
  bool may_become_error;  // Of an event or a completion.

  char site[VS_SITE_SIZE];
  bool in_journal;
  int status;  // Of the event that it became.
  unsigned long delay_after;
};

#define VS_REF(kind_, address_) {.kind = VS_##kind_, .address = (address_)}
// For a function that always may sleep. The rest are the objects that it is given.
#define VS_CALL(name, device_, ...) \
  {.point = VS_##name, .address = _RET_IP_, .objects = {__VA_ARGS__}, .device = (device_), .may_sleep = true}
// Does the work, which gives 0 or a negative errno, unless a fault takes its place.
#define VS_FALLIBLE(call, work) (call.may_fail = true, -call_begin(&call) ?: call_end(&call, work))

// Guards all of the module's tables.
extern raw_spinlock_t vs_lock;
DEFINE_LOCK_GUARD_0(vs, raw_spin_lock_irqsave(&vs_lock, _T->flags),
                    raw_spin_unlock_irqrestore(&vs_lock, _T->flags), unsigned long flags)

// journal.c
int journal_start(void);
__printf(1, 2) void journal(const char* format, ...);
void journal_own_stack(const char* title);
ssize_t journal_read(struct file* file, char __user* buffer, size_t size, loff_t* position);

// faults.c. call_begin() returns 0, or the value of the fault that takes the call's place.
extern u64 fired_set;
extern unsigned faults_fired;
extern unsigned harmful_faults_fired;
extern atomic_t tasks_held;
int call_begin(struct vs_call* call);
int call_end(struct vs_call* call, int error);
void call_note_failed_completion(struct vs_call* call, enum ib_wc_status status);
bool may_sleep_here(void);
void faults_reset(void);
int faults_arm(const char* fields);
void faults_disarm(void);
void faults_begin_step(const char* name);
void faults_forget_sites(void);
int places_add(const char* fields);
struct vs_place place_named(const char* name);

// control.c
void request_from_user_space(int fault, struct vs_place place, bool await);

// ledger.c. The first three are called under the lock.
struct vs_object* ledger_find(enum vs_kind kind, const void* address);
void ledger_identify(struct vs_call* call);
struct vs_object* ledger_next(struct vs_object* after);
void ledger_print(const struct vs_ref* objects, char* text, size_t size);
void ledger_check_use(const struct vs_call* call);
void ledger_made(const struct vs_call* call, enum vs_kind kind, const void* address);
void ledger_destroying(const struct vs_call* call, const struct vs_ref* ref);
void ledger_destroyed(const struct vs_ref* ref);
void ledger_report_leaks(void);
void ledger_reset(void);
__printf(3, 4) void report(const char* kind, const struct vs_ref* about, const char* format, ...);

// cm.c. The first is called under the lock, and returns the id whose handler this task runs, if any.
const struct vs_ref* handled_id(void);
void cm_forget_handlers(struct module* leaving);

// waits.c
enum { SETTLING_TICKS = 4, QUIET_TICKS = 12 };
extern unsigned time_scale;
unsigned long shortened(unsigned long time);
void note_activity(int point);
void wait_for_points(u64 points, unsigned long limit);
void wait_for_quiet(int idle_ticks);
void expire_waits(void);

// work.c
int work_start(void);
void break_qp(const void* qp, bool silently);
void shake_off_swallowed_work(void);
void begin_destroying(const struct vs_call* call, const struct vs_ref* ref);  // For an id or a QP.
