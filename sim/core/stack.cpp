#include "sim/core/stack.hpp"

#include <fmt/core.h>
#include <unwind.h>

#include <algorithm>
#include <string_view>

namespace verbstorm {
namespace {

struct Walk {
  RawStack stack;
  std::uintptr_t from = 0;
  int steps = 0;
};

_Unwind_Reason_Code visit_frame(_Unwind_Context* context, void* argument) {
  Walk& walk = *static_cast<Walk*>(argument);
  int interrupted = 0;
  const std::uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
  if (address == 0) return _URC_END_OF_STACK;
  if (walk.steps++ == 0) return _URC_NO_REASON;  // capture_stack itself.
  if (address == walk.from) {
    walk.stack.depth = 0;
    walk.from = 0;
  }
  if (walk.stack.depth < walk.stack.addresses.size()) {
    // A signal's frame holds the instruction itself, not the one after it.
    walk.stack.addresses.at(walk.stack.depth++) = reinterpret_cast<void*>(address + (interrupted != 0));
    return _URC_NO_REASON;
  }
  constexpr int deepest_search = 128;
  return walk.from != 0 && walk.steps < deepest_search ? _URC_NO_REASON : _URC_END_OF_STACK;
}

std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

bool is_programs_own(const Frame& frame) {
  if (frame.home != Frame::Home::process) return frame.home == Frame::Home::module_under_test;
  if (frame.module.empty() && frame.file.empty()) return false;
  if (starts_with_any(base_name(frame.module),
                      {"libc.so", "libstdc++.so", "libgcc_s.so", "libpthread.so", "ld-linux", "libasan.so",
                       "libubsan.so", "libtsan.so", "liblsan.so", "libboost_context", "libibverbs.so",
                       "librdmacm.so", "libverbstorm", "[vdso"}) ||
      frame.module.find("-rdmav") != std::string::npos) {
    return false;
  }
  if (frame.file.ends_with("_test.cpp")) return true;
  return !starts_with_any(frame.file, {"/usr/include/", "/usr/lib/gcc/", VERBSTORM_UNBLAMED_FOLDERS}) &&
         !starts_with_any(frame.function,
                          {"std::", "__asan", "__ubsan", "__tsan", "__sanitizer", "__interceptor_"}) &&
         !(frame.file.empty() && frame.function.starts_with("verbstorm::")) && frame.function != "_start";
}

}  // namespace

// Follows the unwind tables, since Debian's libraries keep no frame pointers.
[[gnu::noinline]] RawStack capture_stack(const void* from) {
  Walk walk{.from = reinterpret_cast<std::uintptr_t>(from)};
  _Unwind_Backtrace(visit_frame, &walk);
  return walk.stack;
}

std::string location(const Frame& frame) {
  if (!frame.file.empty()) return frame.line > 0 ? fmt::format("{}:{}", frame.file, frame.line) : frame.file;
  if (frame.home != Frame::Home::process)
    return fmt::format("{}+{:#x} [{}]", frame.function, frame.offset, frame.module);
  if (frame.module.empty()) return fmt::format("{:#x}", frame.offset);
  return fmt::format("{}+{:#x}", base_name(frame.module), frame.offset);
}

const Frame* culprit(const std::vector<Frame>& frames) {
  const auto found = std::ranges::find_if(frames, is_programs_own);
  return found != frames.end() ? &*found : nullptr;
}

}  // namespace verbstorm
