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
  Provider provider;
#define VERBSTORM_RESOLVE(function) \
  provider.function =               \
      reinterpret_cast<decltype(provider.function)>(::dlsym(is_cm(Op::function) ? cm : verbs, #function));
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

bool is_real(const Provider& provider) {
  return &provider == loaded.load(std::memory_order_relaxed);
}

}  // namespace verbstorm::interpose
