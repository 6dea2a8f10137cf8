// A lookup through a library's handle ignores whatever was preloaded. So a program that opens rdma-core by
// name is given this library instead, which has the hooks and, behind them, all the rest of rdma-core.
#include <dlfcn.h>

#include <string_view>

namespace {

bool names_rdma_core(std::string_view file) {
  const std::string_view base = file.substr(file.rfind('/') + 1);
  return base.starts_with("libibverbs.so") || base.starts_with("librdmacm.so");
}

[[gnu::noinline]] const char* own_file() {
  Dl_info self{};
  ::dladdr(reinterpret_cast<void*>(names_rdma_core), &self);
  return self.dli_fname;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void* dlopen(const char* file, int flags) noexcept {
  static const auto next =
      reinterpret_cast<void* (*)(const char*, int) noexcept>(::dlsym(RTLD_NEXT, "dlopen"));
  if (file != nullptr && names_rdma_core(file)) file = own_file();
  // This has to be a tail call: the real one looks at its caller to learn which run path to search.
  return next(file, flags);
}
