// How the processes of a test end. Only a parent learns what its child died of, and only the sender of a
// signal knows that it was meant, so every process, a script's shell too, records both for the launcher.
#include "sim/targets/program/preload/signals.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>

#include "sim/core/fatal_signal.hpp"

namespace verbstorm::exec {
namespace {

template <typename Function>
Function* next_definition(Function*& known, const char* name) {
  if (known == nullptr) known = reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
  return known;
}

int (*next_sigaction)(int, const struct sigaction*, struct sigaction*);
sighandler_t (*next_signal)(int, sighandler_t);
int (*next_kill)(pid_t, int);
int (*next_sigqueue)(pid_t, int, sigval);
pid_t (*next_wait4)(pid_t, int*, int, rusage*);
long (*next_syscall)(long, ...);
int (*next_system)(const char*);
int (*next_pclose)(std::FILE*);
int (*next_waitid)(idtype_t, id_t, siginfo_t*, int);

// They are called in signal handlers, where it is too late to look them up.
[[gnu::constructor]] void find_next_definitions() {
  next_definition(next_sigaction, "sigaction");
  next_definition(next_signal, "signal");
  next_definition(next_kill, "kill");
  next_definition(next_sigqueue, "sigqueue");
  next_definition(next_syscall, "syscall");
  next_definition(next_wait4, "wait4");
  next_definition(next_waitid, "waitid");
}

void note_sent(pid_t target, int signal) {
  if (run_folder() != nullptr && signal != 0 && target != ::getpid())
    record_signal(run_folder(), {::getpid(), std::max(target, 0), signal});
}

void note_death(pid_t child, int signal) {
  if (run_folder() != nullptr) record_signal(run_folder(), {0, child, signal});
}

// For a child whose id the C library keeps to itself.
int note_status(int status) {
  if (status != -1 && WIFSIGNALED(status)) note_death(-::getpid(), WTERMSIG(status));
  return status;
}

pid_t await_child(pid_t which, int* status, int options, rusage* usage) {
  int own = 0;
  if (status == nullptr) status = &own;
  const pid_t child = next_definition(next_wait4, "wait4")(which, status, options, usage);
  if (child > 0 && WIFSIGNALED(*status)) note_death(child, WTERMSIG(*status));
  return child;
}

void copy_maps(const char* copy) {
  const int from = ::open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
  const int to = ::open(copy, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  static std::array<char, 4096> block;
  for (ssize_t size = 0; (size = ::read(from, block.data(), block.size())) > 0;) {
    if (::write(to, block.data(), static_cast<std::size_t>(size)) != size) break;
  }
  ::close(from);
  ::close(to);
}

// The heap may be locked or broken, so this allocates nothing and leaves the words to the launcher.
void note_crash_site(Session& session, const siginfo_t& details, const void* from) {
  ProcessRecord& slot = session.slot();
  slot.null_access = is_null_access(details);
  slot.crashed_task = session.environment().task();
  slot.crash_stack = capture_stack(from);
}

void on_fatal_signal(int signal, siginfo_t* details, void* /*context*/) {
  if (Session* session = current_session()) {
    ProcessRecord& slot = session->slot();
    if (int none = 0; slot.fatal_signal.compare_exchange_strong(
            none, slot.in_own_handler ? slot.handled_signal.load() : signal)) {
      if (!slot.in_own_handler) note_crash_site(*session, *details, __builtin_return_address(0));
      copy_maps(session->maps_copy());
      slot.crash_described = true;
    }
    for (int naps = 0; !slot.crash_described && naps < 1000; ++naps)
      ::usleep(5000);  // Another thread is at it.
  }
  next_signal(signal, SIG_DFL);
  ::raise(signal);
}

// A program's own handler of a crash prints what it can, and may well fail again on the way. The first place
// is the one that matters, so it is noted before that handler runs. It counts only if the process then dies.
std::array<struct sigaction, NSIG> own_handlers;

void before_own_handler(int signal, siginfo_t* details, void* context) {
  const struct sigaction own = own_handlers.at(static_cast<std::size_t>(signal));
  Session* session = current_session();
  const bool outermost = session != nullptr && !session->slot().in_own_handler.exchange(true);
  if (outermost) {
    note_crash_site(*session, *details, __builtin_return_address(0));
    if (session->slot().handled_signal.exchange(signal) == 0) copy_maps(session->maps_copy());
  }
  (own.sa_flags & SA_SIGINFO) != 0 ? own.sa_sigaction(signal, details, context) : own.sa_handler(signal);
  if (outermost) session->slot().in_own_handler = false;
}

bool is_wrapped(sighandler_t handler) {
  return reinterpret_cast<void*>(handler) == reinterpret_cast<void*>(before_own_handler);
}

int change_fatal_action(int signal, const struct sigaction* action, struct sigaction* before) {
  struct sigaction& own = own_handlers.at(static_cast<std::size_t>(signal));
  const struct sigaction earlier = own;
  struct sigaction wrapped{};
  if (action != nullptr && action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN &&
      !is_wrapped(action->sa_handler)) {
    own = wrapped = *action;
    wrapped.sa_sigaction = before_own_handler;
    wrapped.sa_flags |= SA_SIGINFO;
    action = &wrapped;
  }
  const int result = next_sigaction(signal, action, before);
  if (result == 0 && before != nullptr && is_wrapped(before->sa_handler)) {
    before->sa_sigaction = earlier.sa_sigaction;
    before->sa_flags = (before->sa_flags & ~SA_SIGINFO) | (earlier.sa_flags & SA_SIGINFO);
  }
  return result;
}

bool is_ours(sighandler_t handler) {
  return reinterpret_cast<void*>(handler) == reinterpret_cast<void*>(on_fatal_signal);
}

void take_over(int signal) {
  struct sigaction action{};
  if (next_sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action.sa_sigaction = on_fatal_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  next_sigaction(signal, &action, nullptr);
}

void on_sanitizer_report(const char* text) {
  Session* session = current_session();
  if (session == nullptr) return;
  if (ProcessRecord& slot = session->slot(); slot.in_own_handler) {
    slot.fatal_signal = slot.handled_signal.load();
    slot.crash_described = true;
    return;
  }
  Finding finding{.kind = "memory-error", .message = "AddressSanitizer stopped the program"};
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (constexpr std::string_view summary = "SUMMARY: AddressSanitizer: "; line.starts_with(summary)) {
      finding.message = line.substr(summary.size());
      break;
    }
    if (!line.empty()) finding.details.emplace_back(line);
  }
  finding.task = session->environment().task();
  finding.stacks.push_back({"happened at", symbolise(capture_stack())});
  session->report_directly(std::move(finding));
}

}  // namespace

void catch_crashes() {
  find_next_definitions();
  prepare_for_crash();
  for (const int signal : fatal_signals) take_over(signal);
  take_over(SIGPIPE);
  if (int signal = 0; ::prctl(PR_GET_PDEATHSIG, &signal) == 0 && signal != 0)
    record_signal(run_folder(), {::getppid(), ::getpid(), signal});
  using SetCallback = void (*)(void (*)(const char*));
  if (const auto set =
          reinterpret_cast<SetCallback>(::dlsym(RTLD_DEFAULT, "__asan_set_error_report_callback"))) {
    set(on_sanitizer_report);
  }
}

}  // namespace verbstorm::exec

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved ones.
extern "C" {
using namespace verbstorm::exec;

// AddressSanitizer calls this first, and can then take seconds to name the lines of its report.
void __asan_on_error() {
  if (Session* session = current_session()) session->slot().in_sanitizer_report = true;
}

int sigaction(int signal, const struct sigaction* action, struct sigaction* before) noexcept {
  next_definition(next_sigaction, "sigaction");
  const bool fatal = std::ranges::count(verbstorm::fatal_signals, signal) != 0;
  const int result = (fatal ? change_fatal_action : next_sigaction)(signal, action, before);
  if (result == 0 && before != nullptr && is_ours(before->sa_handler)) *before = {};
  return result;
}

sighandler_t signal(int signal, sighandler_t handler) noexcept {
  if (std::ranges::count(verbstorm::fatal_signals, signal) != 0) {
    struct sigaction action{};
    struct sigaction earlier{};
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    sigaddset(&action.sa_mask, signal);
    return sigaction(signal, &action, &earlier) == 0 ? earlier.sa_handler : SIG_ERR;
  }
  const sighandler_t before = next_definition(next_signal, "signal")(signal, handler);
  return is_ours(before) ? SIG_DFL : before;
}

int kill(pid_t target, int signal) noexcept {
  note_sent(target, signal);
  return next_definition(next_kill, "kill")(target, signal);
}

int killpg(pid_t group, int signal) noexcept {
  if (group >= 0) return kill(-group, signal);
  errno = EINVAL;
  return -1;
}

int sigqueue(pid_t target, int signal, const sigval value) noexcept {
  note_sent(target, signal);
  return next_definition(next_sigqueue, "sigqueue")(target, signal, value);
}

// killall and others send through a pidfd, for which older C libraries have no function.
long syscall(long number, ...) noexcept {
  std::array<long, 6> given{};
  va_list list;
  va_start(list, number);
  for (long& each : given) each = va_arg(list, long);  // NOLINT(clang-analyzer-valist.Uninitialized)
  va_end(list);
  if (number == SYS_pidfd_send_signal) note_sent(0, static_cast<int>(given[1]));
  if (number == SYS_kill) note_sent(static_cast<pid_t>(given[0]), static_cast<int>(given[1]));
  return next_definition(next_syscall, "syscall")(number, given[0], given[1], given[2], given[3], given[4],
                                                  given[5]);
}

int pidfd_send_signal(int target, int signal, siginfo_t* details, unsigned flags) noexcept {
  return static_cast<int>(syscall(SYS_pidfd_send_signal, target, signal, details, flags));
}

int system(const char* command) {
  return command != nullptr ? note_status(next_definition(next_system, "system")(command)) : 1;
}

int pclose(std::FILE* stream) {
  return note_status(next_definition(next_pclose, "pclose")(stream));
}

pid_t wait4(pid_t which, int* status, int options, rusage* usage) noexcept {
  return await_child(which, status, options, usage);
}

pid_t wait3(int* status, int options, rusage* usage) noexcept {
  return wait4(-1, status, options, usage);
}

pid_t waitpid(pid_t which, int* status, int options) {
  return await_child(which, status, options, nullptr);
}

pid_t wait(int* status) {
  return waitpid(-1, status, 0);
}

int waitid(idtype_t kind, id_t which, siginfo_t* details, int options) {
  const int result = next_definition(next_waitid, "waitid")(kind, which, details, options);
  if (result == 0 && details != nullptr && (details->si_code == CLD_KILLED || details->si_code == CLD_DUMPED))
    note_death(details->si_pid, details->si_status);
  return result;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
