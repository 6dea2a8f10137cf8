#include "sim/run/crash.hpp"

#include <fmt/core.h>
#include <sanitizer/asan_interface.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "sim/core/failure.hpp"
#include "sim/core/fatal_signal.hpp"
#include "sim/core/invariant.hpp"
#include "sim/sched/sanitizers.hpp"

namespace verbstorm::run {
namespace {

Observer* listener = nullptr;

TitledStack bare(std::string title, const RawStack& stack) {
  TitledStack result{std::move(title), {}};
  for (std::size_t i = 0; i < stack.depth; ++i) {
    result.frames.push_back({.offset = reinterpret_cast<std::uintptr_t>(stack.addresses[i])});
  }
  return result;
}

bool is_bare(const TitledStack& stack) {
  return !stack.frames.empty() && stack.frames.front().module.empty();
}

// The environment's lock is not taken: this thread may be holding it.
void report(Finding finding) {
  const sched::tsan::Unobserved unobserved;
  if (listener == nullptr || listener->recorder == nullptr) return;
  if (!finding.stacks.empty()) {
    const std::vector<Frame>& frames = finding.stacks.front().frames;
    for (std::size_t i = 0; i < std::min<std::size_t>(frames.size(), 3); ++i)
      finding.site = mix(finding.site, frames[i].offset);
  }
  listener->recorder->report(std::move(finding));
}

void on_signal(int signal, siginfo_t* details, void* /*context*/) {
  ::alarm(10);  // The heap may be locked or broken.
  report({.kind = "crash",
          .message = "the program " + describe_crash(signal, is_null_access(*details)),
          .stacks = {bare("crashed at", capture_stack(__builtin_return_address(0)))}});
  ::raise(signal);
}

std::string_view line_after(std::string_view text, std::string_view marker) {
  const std::size_t start = text.find(marker);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + marker.size());
  return text.substr(0, text.find('\n'));
}

}  // namespace

void report_crashes_to(Observer& observer) {
  listener = &observer;
  prepare_for_crash();
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = static_cast<int>(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND | SA_NODEFER);
  for (const int signal : fatal_signals) ::sigaction(signal, &action, nullptr);
}

void resolve_addresses(Finding& finding) {
  for (TitledStack& stack : finding.stacks) {
    if (!is_bare(stack)) continue;
    RawStack raw;
    for (const Frame& frame : stack.frames) {
      if (raw.depth < raw.addresses.size())
        raw.addresses[raw.depth++] = reinterpret_cast<void*>(frame.offset);
    }
    stack.frames = symbolise(raw);
  }
}

Finding explain_death(int status, std::string_view errors) {
  if (const std::string_view rule = line_after(errors, broken_invariant_prefix); !rule.empty())
    throw RigBroke(fmt::format("a fault in the bench itself: {}", rule));
  if (const std::string_view summary = line_after(errors, "SUMMARY: ThreadSanitizer: "); !summary.empty()) {
    return {"data-race", std::string(summary)};
  }
  const char* signal = status > 128 ? ::sigabbrev_np(status - 128) : nullptr;
  return {"crash", signal != nullptr ? fmt::format("the program was killed by SIG{}", signal)
                                     : fmt::format("the program exited with status {} in mid-run", status)};
}

Finding explain_silence() {
  return {"hang", "the run passed its wall-clock limit, in a loop or a call that the bench cannot see into"};
}

}  // namespace verbstorm::run

#ifdef __SANITIZE_THREAD__
extern "C" const char* __tsan_default_options() {
  return "halt_on_error=1:detect_deadlocks=0:report_signal_unsafe=0";
}
#endif

#ifdef __SANITIZE_ADDRESS__
extern "C" {

// A run frees well under a megabyte, and a small heap is a quick fork.
const char* __asan_default_options() {
  return "quarantine_size_mb=16:malloc_context_size=12";
}

// Comes before the sanitizer prints, which would take longer than a hundred runs.
void __asan_on_error() {
  using namespace verbstorm;
  using namespace verbstorm::run;
  if (listener == nullptr) return;
  ::alarm(10);
  Finding finding{"memory-error", __asan_get_report_description()};
  if (const std::size_t size = __asan_get_report_access_size(); size != 0) {
    finding.message +=
        fmt::format(": a {} of {} bytes", __asan_get_report_access_type() != 0 ? "write" : "read", size);
  }
  finding.stacks.push_back(bare("happened at", capture_stack(__asan_get_report_pc())));
  for (const auto& [title, fetch] : {std::pair{"the memory was freed at", &__asan_get_free_stack},
                                     std::pair{"the memory was allocated at", &__asan_get_alloc_stack}}) {
    RawStack stack;
    int thread = 0;
    stack.depth = static_cast<std::uint8_t>(
        fetch(__asan_get_report_address(), stack.addresses.data(), stack.addresses.size(), &thread));
    // The sanitizer steps each return address back into its call, as symbolise() will.
    for (void*& address : stack.addresses)
      address = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(address) + 1);
    if (stack.depth > 0) finding.stacks.push_back(bare(title, stack));
  }
  report(std::move(finding));
}

void __ubsan_get_current_report_data(const char** kind, const char** message, const char** file,
                                     unsigned* line, unsigned* column, char** address);

void __ubsan_on_report() {
  using namespace verbstorm;
  using namespace verbstorm::run;
  const char* kind = "";
  const char* message = "";
  const char* file = "";
  unsigned line = 0;
  unsigned column = 0;
  char* address = nullptr;
  __ubsan_get_current_report_data(&kind, &message, &file, &line, &column, &address);
  report({.kind = "undefined-behaviour",
          .message = kind,
          .details = {message},
          .stacks = {bare("happened at", capture_stack(__builtin_return_address(0)))}});
}
}
#endif
