// A thread's side of its mailbox, and the start of a process.
#include <elf.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unwind.h>

#include "sim/process/shim/shim.hpp"

// The ends of the shim's own code, as the linker names them.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];

namespace verbstorm::process::shim {

Shared* shared = nullptr;
__thread ThreadState self;

namespace {

constexpr SignalSet programs_signals = ~shim_signals;

void exchange(Mailbox& mailbox, Request request) {
  mailbox.request = request;
  mailbox.turn.store(Mailbox::supervisors_turn);
  kernel(SYS_futex, &mailbox.turn, FUTEX_WAKE, 1);
  while (mailbox.turn.load() == Mailbox::supervisors_turn) {
    die_if_abandoned();
    kernel(SYS_futex, &mailbox.turn, FUTEX_WAIT, Mailbox::supervisors_turn, nullptr);
  }
}

Word run_call(const SystemCall& call, Mailbox& mailbox) {
  if (call.number == SYS_exit) kernel(SYS_set_tid_address, &mailbox.turn);
  if (call.number != SYS_execve && call.number != SYS_execveat) return verbstorm_gate(&call);
  // The loader reads the counter, and a nudge may come, before the new program's shim has its handlers.
  const SignalSet nudge = signal_bit(nudge_signal);
  kernel(SYS_rt_sigprocmask, SIG_BLOCK, &nudge, nullptr, sizeof nudge);
  kernel(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE);
  const Word error = verbstorm_gate(&call);
  kernel(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV);
  kernel(SYS_rt_sigprocmask, SIG_UNBLOCK, &nudge, nullptr, sizeof nudge);
  return error;
}

Word attempt_call(const SystemCall& call) {
  const Word flags = kernel(SYS_fcntl, call.args[0], F_GETFL);
  if (flags < 0 || (flags & O_NONBLOCK) != 0) return verbstorm_gate(&call);
  kernel(SYS_fcntl, call.args[0], F_SETFL, flags | O_NONBLOCK);
  const Word result = verbstorm_gate(&call);
  kernel(SYS_fcntl, call.args[0], F_SETFL, flags);
  return result;
}

Word copy_below(Word top, const void* from, std::size_t size) {
  const Word start = (top - word(size)) & ~Word{63};
  for (std::size_t at = 0; at < size; ++at) pointer<char>(start)[at] = static_cast<const char*>(from)[at];
  return start;
}

// The child is to find itself where the program made the call, so its stack gets a signal frame that says so.
Word clone_on_stack(SystemCall call, const ucontext_t& context) {
  constexpr std::size_t kernels_context_size = offsetof(ucontext_t, uc_sigmask) + sizeof(SignalSet);
  constexpr std::size_t extended_size_index = 468 / 4;  // Of struct _fpx_sw_bytes, within the FXSAVE area.
  constexpr Word red_zone = 128;
  const auto* vector_state = reinterpret_cast<const std::uint32_t*>(context.uc_mcontext.fpregs);
  const std::size_t size = vector_state[extended_size_index - 1] == FP_XSTATE_MAGIC1
                               ? vector_state[extended_size_index]
                               : sizeof(_libc_fpstate);
  const Word vectors = copy_below(call.args[1] - red_zone, vector_state, size);
  auto& frame = *pointer<ucontext_t>(copy_below(vectors, &context, kernels_context_size));
  frame.uc_mcontext.fpregs = pointer<_libc_fpstate>(vectors);
  frame.uc_mcontext.gregs[REG_RSP] = call.args[1];
  frame.uc_mcontext.gregs[REG_RAX] = 0;
  frame.uc_stack = {nullptr, SS_DISABLE, 0};
  call.args[1] = word(&frame);

  Mailbox* const own = self.mailbox;  // The child of posix_spawn shares this thread's variables.
  const Word result = verbstorm_gate_clone(&call, join_run);
  self.mailbox = own;
  self.inside = true;
  return result;
}

Word unwind(Mailbox& mailbox) {
  struct Walk {
    Word* next;
    Word* end;
  };
  Word* const first = reinterpret_cast<Word*>(mailbox.scratch.data());
  Walk walk{first, first + 64};
  const auto step = [](_Unwind_Context* frame, void* state) {
    Walk& own = *static_cast<Walk*>(state);
    const Word address = word(_Unwind_GetIP(frame));
    if (address < word(__ehdr_start) || address >= word(__etext)) *own.next++ = address;
    return address != 0 && own.next != own.end ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  self.unwinding = true;
  _Unwind_Backtrace(step, &walk);
  self.unwinding = false;
  return walk.next - first;
}

// `context` is null unless the request is a system call.
Word obey(Request request, ucontext_t* context) {
  Mailbox& mailbox = *self.mailbox;
  self.clock_readings = self.local_calls = self.bench_unlocks = self.samples = 0;
  for (exchange(mailbox, request);; exchange(mailbox, Request::done)) {
    const SystemCall call = mailbox.call;
    switch (mailbox.order) {
      case Order::resume:
        return mailbox.result;
      case Order::restart:
        context->uc_mcontext.gregs[REG_RIP] -= 2;
        return context->uc_mcontext.gregs[REG_RAX];
      case Order::finish:
        // A handler of the program's may run inside this one, and never come back.
        if (call.number == SYS_rt_sigsuspend) self.inside = false;
        return verbstorm_gate(&call);
      case Order::run:
        mailbox.result = run_call(call, mailbox);
        break;
      case Order::attempt:
        mailbox.result = attempt_call(call);
        break;
      case Order::describe:
        describe(call.args[0], mailbox.file);
        break;
      case Order::unwind:
        mailbox.result = unwind(mailbox);
        break;
      case Order::clone: {
        const Word child = call.args[1] != 0 ? clone_on_stack(call, *context) : verbstorm_gate(&call);
        if (child == 0) return join_run(), 0;
        mailbox.result = child;
      }
    }
  }
}

const char* value_of(const char* name, char** environment) {
  for (; *environment != nullptr; ++environment) {
    std::size_t at = 0;
    while (name[at] != '\0' && name[at] == (*environment)[at]) ++at;
    if (name[at] == '\0' && (*environment)[at] == '=') return *environment + at + 1;
  }
  return nullptr;
}

Word find_vdso(char** environment) {
  while (*environment != nullptr) ++environment;
  for (const auto* entry = reinterpret_cast<Elf64_auxv_t*>(environment + 1); entry->a_type != AT_NULL;
       ++entry) {
    if (entry->a_type == AT_SYSINFO_EHDR) return word(entry->a_un.a_val);
  }
  return 0;
}

[[gnu::constructor]] void start_process(int /*count*/, char** /*arguments*/, char** environment) {
  const char* file = value_of(shared_variable, environment);
  if (file == nullptr) return;
  const Word descriptor = kernel(SYS_open, file, O_RDWR | O_CLOEXEC);
  const Word memory = kernel(SYS_mmap, 0, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (memory < 0) give_up("a process cannot reach the simulator's supervisor");
  kernel(SYS_close, descriptor);
  shared = pointer<Shared>(memory);
  if (!redirect_vdso(find_vdso(environment)))
    give_up("this kernel does not let the vDSO's clocks be replaced");
  install_handlers();
  kernel(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV);
  kernel(SYS_rt_sigprocmask, SIG_SETMASK, &programs_signals, nullptr, sizeof(SignalSet));
  join_run();
  kernel(SYS_rt_sigprocmask, SIG_SETMASK, &self.mailbox->blocked, nullptr, sizeof(SignalSet));
}

}  // namespace

void give_up(const char* why) {
  for (const char* text : {"verbstorm: ", why, "\n"}) {
    for (; *text != '\0'; ++text) kernel(SYS_write, 2, text, 1);
  }
  while (true) kernel(SYS_exit_group, 3);
}

void die_if_abandoned() {
  if ((shared->lifeline[0].load() & FUTEX_OWNER_DIED) != 0) kernel(SYS_kill, kernel(SYS_getpid), SIGKILL);
}

void join_run() {
  Mailbox& mailbox = shared->mailboxes[shared->newcomer];
  self.mailbox = &mailbox;
  self.inside = true;
  // When the supervisor dies, its children are nudged and die, and so on down.
  kernel(SYS_prctl, PR_SET_PDEATHSIG, nudge_signal);
  if (kernel(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, verbstorm_gate_begin,
             word(verbstorm_gate_end) - word(verbstorm_gate_begin), nullptr) != 0) {
    give_up("the simulator needs syscall user dispatch, which came with Linux 5.11");
  }
  mailbox.real_pid = static_cast<std::int32_t>(kernel(SYS_getpid));
  mailbox.real_tid = static_cast<std::int32_t>(kernel(SYS_gettid));
  mailbox.scratch_address = word(mailbox.scratch.data());
  obey(Request::hello, nullptr);
  self.inside = false;
}

void describe(Word descriptor, FileFacts& facts) {
  struct stat status;  // NOLINT(cppcoreguidelines-pro-type-member-init): clearing it would call libc.
  facts = {0, static_cast<std::int32_t>(kernel(SYS_fcntl, descriptor, F_GETFL)), 0, 0};
  if (kernel(SYS_fstat, descriptor, &status) != 0) return;
  facts = {status.st_mode & S_IFMT, facts.flags, status.st_ino, status.st_rdev};
}

Word visit(Request request, const SystemCall& call, ucontext_t& context) {
  self.mailbox->call = call;
  self.mailbox->blocked = blocked_in(context);
  return obey(request, &context);
}

Word visit(Request request, const SystemCall& call) {
  SignalSet before = 0;
  kernel(SYS_rt_sigprocmask, SIG_BLOCK, &programs_signals, &before, sizeof before);
  const bool was_inside = self.inside;
  self.inside = true;
  self.mailbox->call = call;
  self.mailbox->blocked = before;
  const Word result = obey(request, nullptr);
  self.inside = was_inside;
  kernel(SYS_rt_sigprocmask, SIG_SETMASK, &before, nullptr, sizeof before);
  return result;
}

}  // namespace verbstorm::process::shim
