#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <string>

// What a scenario's worker and a watched program share in catching a crash.
namespace verbstorm {

inline constexpr std::array fatal_signals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

// A handler needs the unwinder loaded, and a stack of its own in case the thread's has overflowed.
void prepare_for_crash();

inline bool is_null_access(const siginfo_t& details) {
  return details.si_code > 0 && details.si_code != SI_KERNEL &&
         reinterpret_cast<std::uintptr_t>(details.si_addr) < 65536;
}

std::string signal_name(int signal);  // "SIGSEGV"
// What happened to the process: "aborted", "followed a null pointer (SIGSEGV)".
std::string describe_crash(int signal, bool null_access);

}  // namespace verbstorm
