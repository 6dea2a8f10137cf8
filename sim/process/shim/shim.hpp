#pragma once

#include <sys/syscall.h>
#include <ucontext.h>

#include <csignal>

#include "sim/process/protocol.hpp"

// The shim, which is preloaded into every process of a simulated run. Syscall user dispatch turns each system
// call into a SIGSYS, and the handler either makes the call itself or asks the supervisor.
//
// It starts before libc and any sanitizer do, and runs in signal handlers, so only the stand-in for
// libibverbs and the hooks on locks may call libc. A thread that waits for its turn has the program's signals
// blocked.
namespace verbstorm::process::shim {

// The only instructions from which a system call reaches the kernel. See gate.cpp.
extern "C" {
[[gnu::visibility("hidden")]] Word verbstorm_gate(const SystemCall* call);
// The child starts on the stack that the call names, at whose top lies a ucontext_t to resume.
[[gnu::visibility("hidden")]] Word verbstorm_gate_clone(const SystemCall* call, void (*child)());
[[gnu::visibility("hidden")]] void verbstorm_gate_sigreturn();
[[gnu::visibility("hidden")]] extern const char verbstorm_gate_begin[], verbstorm_gate_end[];
}

template <typename Value>
Word word(Value value) {
  return (Word)value;  // NOLINT(google-readability-casting): a pointer or a number.
}
template <typename Value>
Value* pointer(Word address) {
  return reinterpret_cast<Value*>(address);
}
template <typename... Arguments>
Word kernel(Word number, Arguments... arguments) {
  const SystemCall call{number, {word(arguments)...}};
  return verbstorm_gate(&call);
}

struct ThreadState {
  Mailbox* mailbox;
  bool inside;     // The shim is at work, so a nudge must leave the mailbox alone.
  bool unwinding;  // For the supervisor, which cannot answer a system call meanwhile.
  // Since the last visit to the supervisor.
  std::uint32_t clock_readings;
  std::uint32_t local_calls;
  std::uint32_t bench_unlocks;
  std::uint32_t samples;
  std::array<std::uint64_t, 32> states;
};
extern Shared* shared;  // Null if the process is no part of a run.
extern __thread ThreadState self;

// visit.cpp
[[noreturn]] void give_up(const char* why);
void die_if_abandoned();
// Takes the newcomer's mailbox, turns the traps on for this thread, and waits for its first turn.
void join_run();
void describe(Word descriptor, FileFacts& facts);
// From a signal handler, whose context is the program's. Returns the call's result.
Word visit(Request request, const SystemCall& call, ucontext_t& context);
// From anywhere else.
Word visit(Request request, const SystemCall& call = {});

// calls.cpp
void on_system_call(int signal, siginfo_t* details, void* context);

// signals.cpp
SignalSet& blocked_in(ucontext_t& context);
void install_handlers();
Word change_action(const SystemCall& call);
Word change_mask(const SystemCall& call, ucontext_t& context);

// clock.cpp
std::int64_t read_clock();
Word tell_time(const SystemCall& call);
bool redirect_vdso(Word image);
// False if the fault was not that of an instruction which reads the time stamp counter.
bool emulate_counter(ucontext_t& context);

}  // namespace verbstorm::process::shim
