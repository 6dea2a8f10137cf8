#include "sim/core/fatal_signal.hpp"

#include <fmt/core.h>

#include <cstring>

#include "sim/core/stack.hpp"

namespace verbstorm {

void prepare_for_crash() {
  capture_stack();
  stack_t alternate{};
  if (::sigaltstack(nullptr, &alternate) != 0 || (alternate.ss_flags & SS_DISABLE) == 0) return;
  alignas(16) static char spare[256 << 10];
  alternate = {.ss_sp = spare, .ss_flags = 0, .ss_size = sizeof spare};
  ::sigaltstack(&alternate, nullptr);
}

std::string signal_name(int signal) {
  const char* name = ::sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

std::string describe_crash(int signal, bool null_access) {
  if (signal == SIGABRT) return "aborted";
  if (signal != SIGSEGV && signal != SIGBUS) return "got " + signal_name(signal);
  return fmt::format("followed a {} pointer ({})", null_access ? "null" : "bad", signal_name(signal));
}

}  // namespace verbstorm
