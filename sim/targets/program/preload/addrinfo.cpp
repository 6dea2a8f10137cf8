// rdma_getaddrinfo makes and destroys an id to find a route. Unmarked, those calls would count as the
// program's, as the ones that rsockets make do, and faults would be spent on them.
#include <dlfcn.h>

#include "sim/interpose/bench.hpp"

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int rdma_getaddrinfo(const char* node, const char* service,
                                                               const rdma_addrinfo* hints,
                                                               rdma_addrinfo** found) {
  using namespace verbstorm::interpose;
  static const auto next =
      reinterpret_cast<decltype(&rdma_getaddrinfo)>(::dlsym(RTLD_NEXT, "rdma_getaddrinfo"));
  const Inside inside(true, Depth::inside_librdmacm);
  return next(node, service, hints, found);
}
