// Every object that a module under test has made, and the rules on their lifetimes. A destroyed object's
// entry stays until another of its kind takes the address.

#include <linux/hashtable.h>

#include "verbstorm.h"

static DEFINE_HASHTABLE(objects, 8);
static unsigned counts[VS_KINDS];

static const char* const kind_names[VS_KINDS] = {"", "id", "pd", "cq", "qp", "mr", "srq"};
#define NAMED(ref) kind_names[(ref)->kind], (ref)->number

#define NAME(name, alias, sort, error) #name,
static const char* const call_names[] = {VS_CALLS(NAME)};

static const char* point_name(int point) {
  return point < VS_FIRST_EVENT ? call_names[point] : "a CM handler's return of an error";
}

struct vs_object* ledger_find(enum vs_kind kind, const void* address) {
  struct vs_object* object;

  hash_for_each_possible(objects, object, link, (unsigned long)address) {
    if (object->ref.kind == kind && object->ref.address == address) return object;
  }
  return NULL;
}

// Null after the last. Null gives the first.
struct vs_object* ledger_next(struct vs_object* after) {
  struct hlist_node* next = after ? after->link.next : NULL;
  unsigned bucket = after ? hash_min((unsigned long)after->ref.address, HASH_BITS(objects)) + 1 : 0;

  for (; !next && bucket < HASH_SIZE(objects); ++bucket) next = objects[bucket].first;
  return hlist_entry_safe(next, struct vs_object, link);
}

// Null if the object is unknown, or its entry has gone to another.
static struct vs_object* entry_of(const struct vs_ref* ref) {
  struct vs_object* object = ledger_find(ref->kind, ref->address);

  return object && object->ref.number == ref->number ? object : NULL;
}

void ledger_identify(struct vs_call* call) {
  for (struct vs_ref* ref = call->objects; ref < call->objects + VS_MOST_OBJECTS && ref->kind; ++ref) {
    const struct vs_object* object = ledger_find(ref->kind, ref->address);

    ref->number = object ? object->ref.number : 0;
  }
}

void ledger_print(const struct vs_ref* refs, char* text, size_t size) {
  size_t length = 0;

  *text = '\0';
  for (int at = 0; at < VS_MOST_OBJECTS; ++at) {
    if (!refs[at].number || (at > 0 && refs[at].address == refs[at - 1].address)) continue;
    length += scnprintf(text + length, size - length, "%s%s#%u", length ? " " : "", NAMED(&refs[at]));
  }
}

static void journal_history(const struct vs_object* object) {
  if (*object->destroyed_at) {
    journal("stack\t%s#%u was destroyed at", NAMED(&object->ref));
    journal("frame\t%s", object->destroyed_at);
  }
  journal("stack\t%s#%u was made at", NAMED(&object->ref));
  journal("frame\t%s", object->made_at);
}

// Under the lock, which keeps two reports apart.
void report(const char* kind, const struct vs_ref* about, const char* format, ...) {
  const struct vs_object* object = entry_of(about);
  char message[256];
  va_list arguments;

  va_start(arguments, format);
  vscnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  journal("finding\t%s\t%s\t%s#%u", kind, message, NAMED(about));
  journal_own_stack("called at");
  if (object) journal_history(object);
}

static bool destroys(int point) {
  return point == VS_rdma_destroy_id || point == VS_ib_dealloc_pd || point == VS_ib_free_cq ||
         point == VS_ib_destroy_cq || point == VS_ib_cq_pool_put || point == VS_ib_destroy_qp ||
         point == VS_ib_destroy_srq || point == VS_ib_dereg_mr;
}

void ledger_check_use(const struct vs_call* call) {
  if (destroys(call->point) || !call->objects[0].kind) return;
  guard(vs)();
  for (const struct vs_ref* ref = call->objects; ref < call->objects + VS_MOST_OBJECTS; ++ref) {
    const struct vs_object* object = entry_of(ref);

    if (!ref->number || (object && object->state != VS_GONE)) continue;
    report("use-after-destroy", ref, "%s used %s#%u, which had been destroyed", point_name(call->point),
           NAMED(ref));
    return;
  }
}

// The objects of the call are what the new one uses.
void ledger_made(const struct vs_call* call, enum vs_kind kind, const void* address) {
  struct vs_object* spare = kmalloc(sizeof *spare, GFP_KERNEL | __GFP_NOFAIL);
  struct vs_object* object;

  scoped_guard(vs) {
    object = ledger_find(kind, address);
    if (!object || object->state != VS_ALIVE || !object->shares) {
      if (object) hash_del(&object->link);
      swap(object, spare);
      *object = (struct vs_object){.ref = {kind, address, ++counts[kind]}, .place = call->place};
      memcpy(object->uses, call->objects, sizeof object->uses);
      memcpy(object->made_at, call->site, sizeof object->made_at);
      hash_add(objects, &object->link, (unsigned long)address);
    }
    object->shares += call->point == VS_ib_cq_pool_get;
    if (call->in_journal) journal("made\t%s#%u", NAMED(&object->ref));
  }
  kfree(spare);
}

static const struct vs_object* a_user_of(const struct vs_ref* ref) {
  for (struct vs_object* user = ledger_next(NULL); user; user = ledger_next(user)) {
    for (int at = 0; at < VS_MOST_OBJECTS && user->state == VS_ALIVE; ++at) {
      if (user->uses[at].kind == ref->kind && user->uses[at].number == ref->number) return user;
    }
  }
  return NULL;
}

// The CM uses an id's QP whenever the peer rejects, answers or leaves. It cannot while the id's handler runs.
static void check_dangling(const struct vs_object* qp) {
  const struct vs_object* id = entry_of(&qp->uses[0]);
  const struct vs_ref* handled = handled_id();

  if (!id || id->ref.kind != VS_ID || id->state != VS_ALIVE || !id->connecting) return;
  if (((const struct rdma_cm_id*)id->ref.address)->qp != qp->ref.address) return;
  if (handled && handled->address == id->ref.address) return;
  report("dangling-qp", &qp->ref,
         "ib_destroy_qp left id#%u pointing at qp#%u; a QP from rdma_create_qp needs rdma_destroy_qp",
         id->ref.number, qp->ref.number);
}

void ledger_destroying(const struct vs_call* call, const struct vs_ref* ref) {
  const struct vs_object* user;
  struct vs_object* object;

  if (!ref->number) return;
  guard(vs)();
  object = entry_of(ref);
  if (!object || object->state != VS_ALIVE) {
    report("double-destroy", ref, "%s destroyed %s#%u a second time", point_name(call->point), NAMED(ref));
    return;
  }
  if (call->point == VS_ib_cq_pool_put && --object->shares > 0) return;
  if (call->point == VS_ib_destroy_qp) check_dangling(object);
  // The pool keeps its CQs, and an id may go before its QP.
  user = call->point == VS_ib_cq_pool_put || ref->kind == VS_ID || ref->kind == VS_MR ? NULL : a_user_of(ref);
  if (user) {
    report("destroy-order", ref, "%s destroyed %s#%u while %s#%u still used it", point_name(call->point),
           NAMED(ref), NAMED(&user->ref));
  }
  object->state = VS_DYING;
  memcpy(object->destroyed_at, call->site, sizeof object->destroyed_at);
}

void ledger_destroyed(const struct vs_ref* ref) {
  struct vs_object* object;

  guard(vs)();
  object = entry_of(ref);
  if (object && object->state == VS_DYING) object->state = VS_GONE;
}

// The first of the first kind stands for all, so that one leak always has one name.
void ledger_report_leaks(void) {
  const struct vs_object* first = NULL;
  int count = 0;

  guard(vs)();
  for (struct vs_object* object = ledger_next(NULL); object; object = ledger_next(object)) {
    if (object->state != VS_ALIVE) continue;
    ++count;
    if (!first || object->ref.kind < first->ref.kind ||
        (object->ref.kind == first->ref.kind && object->ref.number < first->ref.number)) {
      first = object;
    }
  }
  if (!first) return;
  journal("finding\tleak\t%s#%u%s outlived the modules\t%s#%u", NAMED(&first->ref),
          count > 1 ? " and other objects" : "", NAMED(&first->ref));
  journal_history(first);
}

void ledger_reset(void) {
  struct vs_object* object;
  struct hlist_node* next;
  int bucket;

  guard(vs)();
  hash_for_each_safe(objects, bucket, next, object, link) {
    hash_del(&object->link);
    kfree(object);
  }
  memset(counts, 0, sizeof counts);
}
