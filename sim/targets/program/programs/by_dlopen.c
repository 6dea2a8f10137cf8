// Loads libibverbs by name, and finds its functions with dlsym and dlvsym.
// The mistake: if the CQ cannot be polled, the PD is freed twice.
#include <dlfcn.h>

#include "common.h"

#define LOAD(function, lookup, ...)                         \
  __typeof__(function)* call_##function = NULL;             \
  *(void**)&call_##function = lookup(library, __VA_ARGS__); \
  REQUIRE(call_##function != NULL)
#define BY_NAME(function) LOAD(function, dlsym, #function)
#define BY_VERSION(function) LOAD(function, dlvsym, #function, "IBVERBS_1.1")

int main(void) {
  void* library = dlopen("libibverbs.so", RTLD_NOW);
  if (library == NULL) library = dlopen("libibverbs.so.1", RTLD_NOW);
  REQUIRE(library != NULL);
  BY_NAME(ibv_get_device_list);
  BY_NAME(ibv_free_device_list);
  BY_NAME(ibv_open_device);
  BY_NAME(ibv_close_device);
  BY_NAME(ibv_alloc_pd);
  BY_VERSION(ibv_dealloc_pd);
  BY_VERSION(ibv_create_cq);
  BY_VERSION(ibv_destroy_cq);
  BY_VERSION(ibv_wc_status_str);  // One that the bench does not intercept.

  struct ibv_device** devices = call_ibv_get_device_list(NULL);
  REQUIRE(devices != NULL && devices[0] != NULL);
  struct ibv_context* context = call_ibv_open_device(devices[0]);
  REQUIRE(context != NULL);
  struct ibv_pd* pd = call_ibv_alloc_pd(context);
  REQUIRE(pd != NULL);
  struct ibv_cq* cq = call_ibv_create_cq(context, 4, NULL, NULL, 0);
  REQUIRE(cq != NULL);

  struct ibv_wc completion;
  const int polled = ibv_poll_cq(cq, 1, &completion);
  if (polled < 0) call_ibv_dealloc_pd(pd);
  puts(call_ibv_wc_status_str(polled < 0 ? IBV_WC_GENERAL_ERR : IBV_WC_SUCCESS));

  call_ibv_destroy_cq(cq);
  call_ibv_dealloc_pd(pd);
  call_ibv_close_device(context);
  call_ibv_free_device_list(devices);
  dlclose(library);
  return polled < 0;
}
