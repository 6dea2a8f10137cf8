// A passage of a point: where it is, which faults it sets off, and what they do.

#include <linux/hashtable.h>
#include <linux/kallsyms.h>
#include <linux/sched/signal.h>

#include "verbstorm.h"

enum { MOST_SITES = 4096, MOST_PLACES = 96, SHOWN_OF_A_RUN = 2 };

// A name of "-" matches all.
struct vs_fault {
  u64 points;
  struct vs_place place;
  char module[VS_NAME_SIZE];
  char function[VS_NAME_SIZE];
  char step[VS_NAME_SIZE];
  unsigned first;
  unsigned last;
  int since_fault;
  enum vs_action action;
  int value;
  int status;
  unsigned long time_ms;
  u64 until;

  unsigned matches;
};

struct site {
  struct hlist_node link;
  unsigned long address;
  int point;
  char step[16];
  char text[VS_SITE_SIZE];      // "create_qp.isra.0+0x5c/0x110 [rtrs_core]"
  char function[VS_NAME_SIZE];  // "create_qp"
  char module[VS_NAME_SIZE];
  struct site* counter;  // The first of its step, point and function, which counts for them all.
  unsigned passages;
  unsigned epoch;
  unsigned shown;
};

static struct vs_fault faults[VS_MOST_FAULTS];
static int fault_count;
static int first_armed;
u64 fired_set;
unsigned faults_fired;
unsigned harmful_faults_fired;
atomic_t tasks_held;

static struct site sites[MOST_SITES];
static int site_count;
static DEFINE_HASHTABLE(sites_by_address, 9);
static unsigned epoch;  // Each control call or event ends all runs of frequent ones.

static struct {
  char name[VS_NAME_SIZE];
  struct vs_place place;
} places[MOST_PLACES];
static int place_count;

static char step[16];
static struct pid* step_group;

#define SORT(name, alias, sort, error) sort,
static const enum vs_sort sorts[] = {VS_CALLS(SORT)};

static enum vs_sort sort_of(int point) {
  return point < VS_FIRST_EVENT ? sorts[point] : VS_EVENT;
}

// A kernel that does not count its spin locks never may.
bool may_sleep_here(void) {
  return preemptible() && !rcu_preempt_depth() && task_is_running(current);
}

static void clear_sites(void) {
  hash_init(sites_by_address);
  site_count = 0;
}

static struct site* site_of(const struct vs_call* call) {
  static char symbol[KSYM_SYMBOL_LEN];
  struct site* site;
  const char* module;

  hash_for_each_possible(sites_by_address, site, link, call->address) {
    if (site->address == call->address && site->point == call->point && !strcmp(site->step, step))
      return site;
  }
  if (site_count == MOST_SITES) clear_sites();
  site = &sites[site_count++];
  *site = (struct site){.address = call->address, .point = call->point};
  strscpy(site->step, step, sizeof site->step);
  snprintf(symbol, sizeof symbol, sort_of(call->point) >= VS_COMPLETION ? "%pS" : "%pB",
           (void*)call->address);
  strscpy(site->text, symbol, sizeof site->text);
  strscpy(site->function, symbol, min(strcspn(symbol, ".+") + 1, sizeof site->function));
  module = strchr(symbol, '[');
  if (module) strscpy(site->module, module + 1, min(strcspn(module, "] "), sizeof site->module));
  for (site->counter = sites; site->counter->point != site->point || strcmp(site->counter->step, step) ||
                              strcmp(site->counter->function, site->function);) {
    ++site->counter;
  }
  hash_add(sites_by_address, &site->link, site->address);
  return site;
}

struct vs_place place_named(const char* name) {
  for (int at = 0; at < place_count; ++at) {
    if (!strcmp(places[at].name, name)) return places[at].place;
  }
  return (struct vs_place){VS_NO_SIDE, -1};
}

static void learn_place(struct vs_place* place, struct vs_place hint) {
  if (place->side == VS_NO_SIDE) *place = hint;
  if (place->path < 0) place->path = hint.path;
}

static void locate(struct vs_call* call, const struct site* site) {
  const struct vs_ref* handled = handled_id();
  const struct vs_object* subject = ledger_find(call->objects[0].kind, call->objects[0].address);
  const struct vs_object* id = handled ? ledger_find(VS_ID, handled->address) : NULL;

  if (subject) learn_place(&call->place, subject->place);
  if (id) learn_place(&call->place, id->place);
  if (call->device) learn_place(&call->place, place_named(dev_name(&call->device->dev)));
  learn_place(&call->place, place_named(site->module));
}

static bool name_matches(const char* wanted, const char* name) {
  return *wanted == '-' || !strcmp(wanted, name);
}

static const void* qp_of(const struct vs_call* call) {
  const struct vs_ref* subject = &call->objects[0];

  if (!subject->number) return NULL;
  if (subject->kind == VS_ID) return ((const struct rdma_cm_id*)subject->address)->qp;
  return subject->kind == VS_QP ? subject->address : NULL;
}

static bool applies(const struct vs_fault* fault, const struct vs_call* call) {
  switch (fault->action) {
    case VS_FAIL:
      return call->may_fail;
    case VS_BECOME:
      if (sort_of(call->point) == VS_EVENT) {
        // Only the side that connects hears of an error in the answer.
        return call->may_become_error &&
               (call->place.side != VS_SERVER || fault->value != RDMA_CM_EVENT_CONNECT_ERROR);
      }
      return call->may_become_error || fault->value == IB_WC_WR_FLUSH_ERR;
    case VS_SIGNAL:
      return step_group && pid_task(step_group, PIDTYPE_PGID);
    case VS_BREAK_QP:
      return qp_of(call);
    case VS_REQUEST:
      return true;
    default:
      return call->may_sleep;
  }
}

// Counts the passage for each fault that selects it, and returns the set of those whose turn it is.
static u64 match(const struct vs_call* call, const struct site* site) {
  const bool after_harm = harmful_faults_fired > 0;
  u64 due = 0;

  for (int index = first_armed; index < fault_count; ++index) {
    struct vs_fault* fault = &faults[index];

    if (!(fault->points & BIT_ULL(call->point)) || (fault->since_fault && !after_harm) ||
        (fault->place.side != VS_NO_SIDE && fault->place.side != call->place.side) ||
        (fault->place.path >= 0 && fault->place.path != call->place.path) ||
        !name_matches(fault->module, site->module) || !name_matches(fault->function, site->function) ||
        !name_matches(fault->step, step) || !applies(fault, call)) {
      continue;
    }
    if (++fault->matches < fault->first || fault->matches > fault->last) continue;
    due |= BIT_ULL(index);
    ++faults_fired;
    harmful_faults_fired +=
        fault->action != VS_DELAY && fault->action != VS_DELAY_AFTER && fault->action != VS_HOLD;
  }
  fired_set |= due;
  return due;
}

static void signal_step(const struct vs_call* call) {
  struct pid* group;

  scoped_guard(vs) group = get_pid(step_group);
  kill_pgrp(group, SIGINT, 1);
  if (call->may_sleep && task_pgrp(current) != group) wait_for_quiet(QUIET_TICKS);
  put_pid(group);
}

static int strike(int index, struct vs_call* call) {
  const struct vs_fault* fault = &faults[index];
  const unsigned long time = shortened(msecs_to_jiffies(fault->time_ms));

  switch (fault->action) {
    case VS_FAIL:
    case VS_BECOME:
      call->status = fault->status;
      return fault->value;
    case VS_DELAY:
      schedule_timeout_idle(time);
      break;
    case VS_DELAY_AFTER:
      call->delay_after += time;
      break;
    case VS_HOLD:
      wait_for_points(fault->until, time);
      break;
    case VS_HOLD_TIMEOUT:
      wait_for_quiet(SETTLING_TICKS);  // The waiter may not have begun to wait.
      expire_waits();
      wait_for_quiet(QUIET_TICKS);
      break;
    case VS_SIGNAL:
      signal_step(call);
      break;
    case VS_BREAK_QP:
      break_qp(qp_of(call), true);
      break;
    case VS_REQUEST:
      request_from_user_space(index, call->place, call->may_sleep && fault->value);
      if (call->may_sleep && !fault->value) wait_for_quiet(QUIET_TICKS);
      break;
  }
  return 0;
}

static void journal_call(const char* kind, const struct vs_call* call, unsigned number, bool in_handler) {
  char objects[80];

  ledger_print(call->objects, objects, sizeof objects);
  journal("%s\t%d\t%s\t%s\t%d\t%d\t%u\t%s%s%s", kind, call->point, objects, call->site, call->place.side,
          call->place.path, number, call->may_sleep ? "s" : "",
          call->may_fail || call->may_become_error ? "f" : "", in_handler ? "h" : "");
}

// Under the lock.
static struct site* arrive(struct vs_call* call) {
  struct site* site = site_of(call);
  const enum vs_sort sort = sort_of(call->point);

  if (call->place.side == VS_NO_SIDE) call->place.path = -1;
  ledger_identify(call);
  locate(call, site);
  if (sort == VS_CONTROL || sort == VS_EVENT) ++epoch;
  if (site->epoch != epoch) site->shown = 0;
  site->epoch = epoch;
  call->in_journal = site->shown++ < SHOWN_OF_A_RUN;
  memcpy(call->site, site->text, sizeof call->site);
  return site;
}

int call_begin(struct vs_call* call) {
  bool in_handler;
  unsigned nth;
  int outcome = 0;
  u64 due;

  scoped_guard(vs) {
    const struct site* site = arrive(call);

    nth = ++site->counter->passages;
    due = match(call, site);
    in_handler = handled_id();
  }
  note_activity(call->point);
  for (int index = 0; due; ++index, due >>= 1) {
    if (!(due & 1)) continue;
    journal_call("fault", call, index, in_handler);
    call->in_journal = true;
    atomic_inc(&tasks_held);
    outcome = strike(index, call) ?: outcome;
    atomic_dec(&tasks_held);
  }
  if (outcome) return outcome;
  if (call->in_journal) journal_call("call", call, nth, in_handler);
  if (sort_of(call->point) < VS_COMPLETION) ledger_check_use(call);
  return 0;
}

int call_end(struct vs_call* call, int error) {
  if (error < 0 && call->in_journal) journal("failed\t%d", -error);
  if (call->delay_after) {
    atomic_inc(&tasks_held);
    schedule_timeout_idle(call->delay_after);
    atomic_dec(&tasks_held);
  }
  return error;
}

// It is no point, since it has gone wrong already.
void call_note_failed_completion(struct vs_call* call, enum ib_wc_status status) {
  scoped_guard(vs) arrive(call);
  if (!call->in_journal) return;
  journal_call("call", call, 0, false);
  journal("status\t%d", status);
}

int faults_arm(const char* fields) {
  struct vs_fault fault = {};

  if (sscanf(fields, "%llx %u %d %63s %63s %63s %u %u %d %u %d %d %lu %llx", &fault.points, &fault.place.side,
             &fault.place.path, fault.module, fault.function, fault.step, &fault.first, &fault.last,
             &fault.since_fault, &fault.action, &fault.value, &fault.status, &fault.time_ms,
             &fault.until) != 14) {
    return -EINVAL;
  }
  guard(vs)();
  if (fault_count == VS_MOST_FAULTS) return -ENOSPC;
  faults[fault_count++] = fault;
  return 0;
}

int places_add(const char* fields) {
  guard(vs)();
  if (place_count == MOST_PLACES) return -ENOSPC;
  if (sscanf(fields, "%63s %u %d", places[place_count].name, &places[place_count].place.side,
             &places[place_count].place.path) != 3) {
    return -EINVAL;
  }
  ++place_count;
  return 0;
}

void faults_disarm(void) {
  guard(vs)();
  first_armed = fault_count;
}

void faults_begin_step(const char* name) {
  struct pid* group = get_pid(task_pgrp(current));

  scoped_guard(vs) {
    strscpy(step, name, sizeof step);
    swap(group, step_group);
  }
  put_pid(group);
}

void faults_forget_sites(void) {
  guard(vs)();
  clear_sites();
}

void faults_reset(void) {
  guard(vs)();
  clear_sites();
  fault_count = first_armed = place_count = 0;
  fired_set = faults_fired = harmful_faults_fired = 0;
  step[0] = '\0';
}
