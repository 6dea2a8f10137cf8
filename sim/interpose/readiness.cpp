#include "sim/interpose/readiness.hpp"

#include <poll.h>

#include <cerrno>
#include <csignal>

#include "sim/interpose/descriptors.hpp"

namespace verbstorm::interpose {
namespace {

// The real get is a read or a write, which a handler with SA_RESTART does not interrupt, whereas it always
// interrupts poll. Which signal came is not known, so any handler without the flag counts.
bool signals_interrupt_calls() {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL || signal == SIGABRT)
      continue;
    struct sigaction action{};
    if (::sigaction(signal, nullptr, &action) != 0) continue;
    const bool handled = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    if (handled && (action.sa_flags & SA_RESTART) == 0) return true;
  }
  return false;
}

}  // namespace

Readiness::~Readiness() {
  while (!accompanied_.empty()) closing(accompanied_.back());
}

void Readiness::opened(int descriptor) {
  if (!bench_.real || !may_add_events_ || companion_of(descriptor) >= 0) return;
  const int signal = bench_.environment.open_signal();
  if (signal < 0) return;
  if (set_companion(descriptor, signal)) {
    accompanied_.push_back(descriptor);
  } else {
    bench_.environment.close_signal(signal);
  }
}

void Readiness::closing(int descriptor) {
  if (std::erase(accompanied_, descriptor) == 0) return;
  const int signal = companion_of(descriptor);
  set_companion(descriptor, -1);
  bench_.environment.close_signal(signal);
}

void Readiness::set_ready(int descriptor, bool ready) {
  Environment& environment = bench_.environment;
  const int signal = bench_.real ? companion_of(descriptor) : descriptor;
  if (signal >= 0) environment.set_ready(signal, Environment::Source::pipeline, ready);
  if (!ready || bench_.provider.would_sleep_on == nullptr) return;
  if (WaitQueue* sleepers = bench_.provider.would_sleep_on(descriptor)) environment.notify_all(*sleepers);
}

Readiness::Source Readiness::sleep(int descriptor, WaitReason reason) {
  Environment& environment = bench_.environment;
  if (!bench_.real) {
    const auto would_sleep_on = bench_.provider.would_sleep_on;
    WaitQueue* sleepers = would_sleep_on != nullptr ? would_sleep_on(descriptor) : nullptr;
    if (sleepers == nullptr) return Source::provider;
    environment.wait(*sleepers, never, reason);
    return Source::pipeline;
  }

  const int companion = companion_of(descriptor);
  if (companion < 0 || environment.is_nonblocking(descriptor)) return Source::provider;
  pollfd both[] = {{descriptor, POLLIN, 0}, {companion, POLLIN, 0}};
  int error = 0;
  {
    const Unlocked unlocked(environment);
    if (plain_poll(both, 2, -1) < 0) error = errno;
    // The channel was destroyed under its reader, who would really sleep on in the kernel for ever.
    while (companion_of(descriptor) != companion) plain_poll(nullptr, 0, -1);
  }
  if (error == EINTR) return signals_interrupt_calls() ? Source::interrupted : Source::pipeline;
  return error == 0 && both[0].revents == 0 ? Source::pipeline : Source::provider;
}

}  // namespace verbstorm::interpose
