// Works around a fault in librdmacm's list of devices, in the versions that have it.
//
// Before version 52 that library sorts its devices by a 32-bit difference of their addresses, and then merges
// lists by the whole address. A device that comes back is allocated by whichever thread sees it first. If
// that thread has a malloc arena of its own, far from the others, the next removal drops live devices from
// the list, and rdma_create_id() deadlocks once the list is empty. glibc cannot choose an arena for one call
// or one thread, so the process is kept to one. That works only before it has threads, hence at load time.

#include <malloc.h>

#include <cstdlib>

#ifdef RTRS_RDMACM_MISSORTS_DEVICES
namespace {

[[gnu::constructor]] void keep_to_one_arena() {
  if (std::getenv("MALLOC_ARENA_MAX") == nullptr) mallopt(M_ARENA_MAX, 1);
}

}  // namespace
#endif
