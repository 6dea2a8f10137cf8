// A small user of RDMA with one bug, which the parameter `bug` chooses. Each lies on the path that a failure
// of ib_alloc_pd takes. "connect ADDRESS" and "disconnect" are written to the parameter `command`.

#include <linux/inet.h>
#include <linux/module.h>
#include <rdma/rdma_cm.h>

static char* bug = "none";
module_param(bug, charp, 0);
static bool connected;
module_param(connected, bool, 0444);

static struct rdma_cm_id* id;
static struct ib_pd* pd;
static DECLARE_COMPLETION(resolved);
static DECLARE_COMPLETION(never);
static int resolution;
static bool busy;

static bool has(const char* name) {
  return !strcmp(bug, name);
}

static int on_event(struct rdma_cm_id* about, struct rdma_cm_event* event) {
  resolution = event->event == RDMA_CM_EVENT_ADDR_RESOLVED ? 0 : -EHOSTUNREACH;
  complete(&resolved);
  return 0;
}

static void after_failure(void) {
  long* note = kmalloc(128, GFP_KERNEL);

  kfree(note);
  if (has("write-after-free") && note) WRITE_ONCE(note[2], 1);
  if (has("panic")) {
    local_bh_disable();
    WRITE_ONCE(pd->flags, 0);  // The planted crash.
  }
  WARN_ON(has("warning"));
  if (has("stuck")) wait_for_completion(&never);
  if (has("pinned")) __module_get(THIS_MODULE);
  busy = has("no-recovery");
  if (has("leak")) return;
  rdma_destroy_id(id);
  if (has("double-destroy")) rdma_destroy_id(id);
  if (has("use-after-destroy")) rdma_disconnect(id);
}

static int connect_to(const char* address) {
  struct sockaddr_in peer = {.sin_family = AF_INET, .sin_addr.s_addr = in_aton(address)};
  int error;

  if (busy || connected) return -EBUSY;
  id = rdma_create_id(&init_net, on_event, NULL, RDMA_PS_TCP, IB_QPT_RC);
  if (IS_ERR(id)) return PTR_ERR(id);
  reinit_completion(&resolved);
  error = rdma_resolve_addr(id, NULL, (struct sockaddr*)&peer, 30000);
  if (!error) {
    const long left = wait_for_completion_interruptible_timeout(&resolved, 30 * HZ);

    error = left > 0 ? resolution : left < 0 ? -EINTR : -ETIMEDOUT;
  }
  if (error) {
    rdma_destroy_id(id);
    return error;
  }
  pd = ib_alloc_pd(id->device, 0);
  connected = !IS_ERR(pd);
  if (connected) return 0;
  pd = NULL;
  after_failure();
  return -ENOMEM;
}

static int obey(const char* line, const struct kernel_param* parameter) {
  const size_t length = str_has_prefix(line, "connect ");

  if (length) return connect_to(line + length);
  if (!connected) return 0;
  ib_dealloc_pd(pd);
  rdma_destroy_id(id);
  connected = false;
  return 0;
}
module_param_call(command, obey, NULL, NULL, 0200);

MODULE_DESCRIPTION("Bugs for verbstorm's tests to find");
MODULE_LICENSE("Dual MIT/GPL");
