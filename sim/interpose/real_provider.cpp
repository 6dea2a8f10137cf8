#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "sim/core/failure.hpp"
#include "sim/interpose/bench.hpp"

namespace verbstorm::interpose {
namespace {

// So that a simulated run need not load the libraries to learn that it is not using them.
std::atomic<const Provider*> loaded{nullptr};

struct Extent {
  std::uintptr_t start = 0;
  std::uintptr_t size = 0;
  [[nodiscard]] bool holds(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - start < size;
  }
};
Extent libibverbs;
Extent librdmacm;

Extent extent_of(void* library, const char* symbol) {
  dl_find_object found{};
  if (::_dl_find_object(::dlsym(library, symbol), &found) != 0) return {};
  const auto start = reinterpret_cast<std::uintptr_t>(found.dlfo_map_start);
  return {start, reinterpret_cast<std::uintptr_t>(found.dlfo_map_end) - start};
}

// RTLD_NEXT finds nothing in a program that loads the libraries itself, and the preload library answers
// dlopen for these names with its own handle. A lookup by handle gives the default version of a symbol,
// which is the one that the header declares.
void* open_library(const char* soname) {
  void* library = ::dlmopen(LM_ID_BASE, soname, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    std::fprintf(stderr, "verbstorm: %s\n", ::dlerror());
    std::_Exit(static_cast<int>(ExitStatus::cannot_run));
  }
  return library;
}

Provider load() {
  void* const verbs = open_library("libibverbs.so.1");
  void* const cm = open_library("librdmacm.so.1");
  libibverbs = extent_of(verbs, "ibv_open_device");
  librdmacm = extent_of(cm, "rdma_create_id");
  // On the simulator, a stand-in has the functions of libibverbs that would reach a driver.
  void* const stand_in =
      ::dlsym(RTLD_DEFAULT, "verbstorm_sim_entry") != nullptr ? open_library("libverbstorm-sim.so") : nullptr;
  const auto resolve = [&](Op op, const char* symbol) {
    void* found = stand_in != nullptr && !is_cm(op) ? ::dlsym(stand_in, symbol) : nullptr;
    return found != nullptr ? found : ::dlsym(is_cm(op) ? cm : verbs, symbol);
  };
  Provider provider;
#define VERBSTORM_RESOLVE(function) \
  provider.function = reinterpret_cast<decltype(provider.function)>(resolve(Op::function, #function));
  VERBSTORM_SYMBOLS(VERBSTORM_RESOLVE)
#undef VERBSTORM_RESOLVE
  return provider;
}

}  // namespace

const Provider& real_provider() {
  static const Provider provider = load();
  loaded.store(&provider, std::memory_order_relaxed);
  return provider;
}

Depth depth_of_site(const void* site) {
  if (libibverbs.holds(site)) return Depth::inside_libibverbs;
  return librdmacm.holds(site) ? Depth::inside_librdmacm : Depth::program;
}

bool is_real(const Provider& provider) {
  return &provider == loaded.load(std::memory_order_relaxed);
}

}  // namespace verbstorm::interpose
