// The shim keeps three signals for itself, and lets the program believe that it has them.
#include <cerrno>

#include "sim/core/random.hpp"
#include "sim/process/shim/shim.hpp"

namespace verbstorm::process::shim {
namespace {

constexpr std::uint64_t has_restorer = 0x04000000;
constexpr std::uint64_t usual_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART | has_restorer;

struct Believed {
  SignalAction fault;
  SignalAction system_call;
  SignalAction nudge;
} believed;

void install(int signal, void (*handler)(int, siginfo_t*, void*), std::uint64_t flags, SignalSet mask) {
  const SignalAction action{word(handler), usual_flags | flags, word(verbstorm_gate_sigreturn),
                            mask & ~shim_signals};
  kernel(SYS_rt_sigaction, signal, &action, nullptr, sizeof mask);
}

void on_fault(int signal, siginfo_t* details, void* context) {
  if (details->si_code == SI_KERNEL && emulate_counter(*static_cast<ucontext_t*>(context))) return;
  const SignalAction action = believed.fault;
  if (action.handler == word(SIG_IGN) && details->si_code <= 0) return;
  if (action.handler == word(SIG_DFL) || action.handler == word(SIG_IGN)) {
    const SignalAction fatal{};
    kernel(SYS_rt_sigaction, signal, &fatal, nullptr, sizeof(SignalSet));
    kernel(SYS_tgkill, kernel(SYS_getpid), kernel(SYS_gettid), signal);
    return;
  }
  if ((action.flags & SA_RESETHAND) != 0) believed.fault.handler = word(SIG_DFL);
  reinterpret_cast<void (*)(int, siginfo_t*, void*)>(action.handler)(signal, details, context);
}

// All that a short loop is likely to change: the registers, and the stack around its pointer.
std::uint64_t digest_of(const ucontext_t& context) {
  constexpr Word red_zone_words = 16;
  constexpr Word page = 4096;
  std::uint64_t digest = 0;
  for (int index = 0; index <= REG_RIP; ++index)
    digest = mix(digest, static_cast<std::uint64_t>(context.uc_mcontext.gregs[index]));
  for (const _libc_xmmreg& vector : context.uc_mcontext.fpregs->_xmm) {
    for (const std::uint32_t part : vector.element) digest = mix(digest, part);
  }
  const Word top = context.uc_mcontext.gregs[REG_RSP] & ~Word{7};
  const Word words_in_page = (page - top % page) / 8;
  for (Word index = -red_zone_words; index < 32 && index < words_in_page; ++index)
    digest = mix(digest, pointer<std::uint64_t>(top)[index]);
  return digest;
}

// A thread that is found in the same state a third time is waiting for memory to change; twice could be two
// page faults of one instruction. When it is found makes no difference to what it does next, so the run stays
// repeatable.
void on_nudge(int /*signal*/, siginfo_t* details, void* context) {
  die_if_abandoned();
  if (self.mailbox == nullptr || details->si_code != SI_TKILL) return;
  ++self.mailbox->nudges;
  if (self.inside) return;
  auto& program = *static_cast<ucontext_t*>(context);
  self.inside = true;
  const std::uint64_t state = mix(digest_of(program), self.clock_readings + self.local_calls +
                                                          self.bench_unlocks - self.mailbox->free_polls);
  int sightings = 1;
  for (std::size_t index = 0; index < self.samples && index < self.states.size(); ++index)
    sightings += self.states[index] == state ? 1 : 0;
  self.states[self.samples++ % self.states.size()] = state;
  if (sightings >= 3 || self.mailbox->overrun)
    visit(sightings >= 3 ? Request::idle : Request::overrun, {0, {1}}, program);
  self.inside = false;
}

}  // namespace

SignalSet& blocked_in(ucontext_t& context) {
  return context.uc_sigmask.__val[0];
}

void install_handlers() {
  install(SIGSYS, on_system_call, 0, ~SignalSet{});
  install(nudge_signal, on_nudge, 0, ~SignalSet{});
  install(SIGSEGV, on_fault, 0, 0);
}

Word change_action(const SystemCall& call) {
  const auto signal = static_cast<int>(call.args[0]);
  const auto* given = pointer<const SignalAction>(call.args[1]);
  SignalAction action = given != nullptr ? *given : SignalAction{};
  SignalAction* kept = signal == SIGSEGV        ? &believed.fault
                       : signal == SIGSYS       ? &believed.system_call
                       : signal == nudge_signal ? &believed.nudge
                                                : nullptr;
  if (kept == nullptr) {
    action.mask &= ~shim_signals;
    return kernel(SYS_rt_sigaction, signal, given != nullptr ? &action : nullptr, call.args[2], call.args[3]);
  }
  if (call.args[2] != 0) *pointer<SignalAction>(call.args[2]) = *kept;
  if (given == nullptr || self.mailbox->borrows_memory) return 0;
  *kept = action;
  if (signal == SIGSEGV) install(SIGSEGV, on_fault, action.flags & SA_ONSTACK, action.mask);
  return 0;
}

Word change_mask(const SystemCall& call, ucontext_t& context) {
  SignalSet& blocked = blocked_in(context);
  const SignalSet before = blocked;
  if (call.args[1] != 0) {
    const SignalSet given = *pointer<SignalSet>(call.args[1]) & ~shim_signals;
    const auto how = static_cast<int>(call.args[0]);
    if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK) return -EINVAL;
    blocked = how == SIG_BLOCK ? before | given : how == SIG_UNBLOCK ? before & ~given : given;
  }
  if (call.args[2] != 0) *pointer<SignalSet>(call.args[2]) = before;
  return 0;
}

}  // namespace verbstorm::process::shim
