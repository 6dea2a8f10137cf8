#include "sim/exec/preload/watchdog.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

namespace verbstorm::exec {
namespace {

using namespace std::chrono_literals;

constexpr std::array fatal_signals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

// What a signal handler leaves for the watchdog, which may allocate where the handler may not.
struct Snapshot {
  std::atomic<bool> taken{false};
  RawStack stack;
  TaskId task = 0;
};
Snapshot crash;
Snapshot sleeper;
std::atomic<bool> null_pointer{false};
std::atomic<bool> crash_reported{false};

void nap(Duration time) {
  const timespec request{0, time.count()};
  ::nanosleep(&request, nullptr);
}

bool becomes_true(const std::atomic<bool>& flag, Duration limit) {
  for (Duration waited{}; !flag && waited < limit; waited += 5ms) nap(5ms);
  return flag;
}

void take(Snapshot& snapshot, const void* from) {
  snapshot.stack = capture_stack(from);
  snapshot.task = current_session()->environment().task();
  snapshot.taken = true;
}

void on_fatal_signal(int signal, siginfo_t* details, void* /*context*/) {
  if (Session* session = current_session()) {
    if (int none = 0; session->slot().fatal_signal.compare_exchange_strong(none, signal)) {
      null_pointer = details->si_code > 0 && details->si_code != SI_KERNEL &&
                     reinterpret_cast<std::uintptr_t>(details->si_addr) < 65536;
      take(crash, __builtin_return_address(0));
    }
    becomes_true(crash_reported, 20s);  // Not for ever: the heap may be locked or broken.
  }
  ::signal(signal, SIG_DFL);
  ::raise(signal);
}

void report_crash(Session& session) {
  const int signal = session.slot().fatal_signal;
  std::string what = fmt::format("got SIG{}", ::sigabbrev_np(signal));
  if (signal == SIGABRT) what = "aborted";
  if (signal == SIGSEGV && null_pointer) what = "followed a null pointer (SIGSEGV)";
  session.report_directly({.kind = "crash",
                           .message = fmt::format("{} {}", session.slot().name(), what),
                           .stacks = {{"crashed at", symbolise(crash.stack)}},
                           .task = crash.task});
  crash_reported = true;
}

// The thread stays here: the process is about to be ended, and must not be woken from its hang first.
void on_stack_request(int /*signal*/) {
  take(sleeper, __builtin_return_address(0));
  while (true) ::pause();
}

std::vector<std::pair<TaskId, RawStack>> stop_threads() {
  const int signal = SIGRTMAX - 1;
  ::signal(signal, on_stack_request);
  std::vector<std::pair<TaskId, RawStack>> stacks;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
    const int thread = std::stoi(entry.path().filename());
    sleeper.taken = false;
    if (thread == ::gettid() || ::tgkill(::getpid(), thread, signal) != 0) continue;
    if (becomes_true(sleeper.taken, 500ms)) stacks.emplace_back(sleeper.task, sleeper.stack);
  }
  return stacks;
}

void report_hang(Session& session) {
  // With the lock held, no thread is stopped in the middle of the bench's own work.
  const std::lock_guard guard(session.environment());
  Finding finding{.kind = "hang", .details = session.describe_hang()};
  const std::string process = session.slot().name();
  if (finding.details.empty()) {
    finding.message = process + " gets no further, and is not waiting in rdma-core";
  } else {
    finding.message = fmt::format("{} gets no further: {}", process, finding.details.front());
    finding.details.erase(finding.details.begin());
  }
  for (const auto& [task, stack] : stop_threads()) {
    const std::string thread = fmt::format("\"{}\"", session.environment().task_name(task));
    const bool blamed = finding.message.find(": " + thread) != std::string::npos;
    finding.stacks.insert(blamed ? finding.stacks.begin() : finding.stacks.end(),
                          {thread + " stands at", symbolise(stack)});
    if (blamed) finding.task = task;
  }
  session.report_directly(std::move(finding));
  session.slot().explained = true;
}

[[noreturn]] void watch(Session& session) {
  while (true) {
    nap(100ms);
    if (session.slot().fatal_signal != 0) {
      if (crash.taken && !crash_reported) report_crash(session);
    } else if (!session.slot().explained) {
      session.publish();
      if (session.board().explain_hang) report_hang(session);
    }
  }
}

void on_sanitizer_report(const char* text) {
  Session* session = current_session();
  if (session == nullptr) return;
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

void catch_crashes() {
  capture_stack();  // Loads the unwinder while that is still safe.
  stack_t alternate{};
  if (::sigaltstack(nullptr, &alternate) == 0 && (alternate.ss_flags & SS_DISABLE) != 0) {
    alignas(16) static char spare[128 << 10];  // An overflowed stack has no room for the handler.
    alternate = {.ss_sp = spare, .ss_flags = 0, .ss_size = sizeof spare};
    ::sigaltstack(&alternate, nullptr);
  }
  for (const int signal : fatal_signals) {
    struct sigaction action{};
    if (::sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_sigaction = on_fatal_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    ::sigaction(signal, &action, nullptr);
  }
  using SetCallback = void (*)(void (*)(const char*));
  if (const auto set =
          reinterpret_cast<SetCallback>(::dlsym(RTLD_DEFAULT, "__asan_set_error_report_callback"))) {
    set(on_sanitizer_report);
  }
}

}  // namespace

void start_watchdog(Session& session) {
  catch_crashes();
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);  // The program's signals are for the program's threads.
  std::thread([&session] { watch(session); }).detach();
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace verbstorm::exec
