#include "sim/interpose/waits/readiness.hpp"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <cassert>
#include <cerrno>
#include <csignal>

#include "sim/core/fatal_signal.hpp"
#include "sim/interpose/waits/descriptors.hpp"

namespace verbstorm::interpose {
namespace {

// The real get is a read or a write, which a handler with SA_RESTART does not interrupt, whereas it always
// interrupts poll. Which signal came is not known, so any handler without the flag counts.
bool signals_interrupt_calls() {
  sigset_t blocked;
  ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  for (int signal = 1; signal < NSIG; ++signal) {
    if (std::ranges::count(fatal_signals, signal) != 0) continue;
    struct sigaction action{};
    if (::sigismember(&blocked, signal) == 1 || ::sigaction(signal, nullptr, &action) != 0) continue;
    const bool handled = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    if (handled && (action.sa_flags & SA_RESTART) == 0) return true;
  }
  return false;
}

}  // namespace

Readiness::~Readiness() {
  while (!owners_.empty()) closing(owners_.begin()->first);
}

void Readiness::opened(int descriptor, Owner owner) {
  if (!may_add_events_ || owners_.contains(descriptor)) return;
  Environment& environment = bench_.environment;
  const int companion = bench_.real ? environment.open_signal() : -1;
  if (bench_.real && companion < 0) return;
  if (!environment.threaded() || watch_descriptor(descriptor, companion)) {
    owners_.emplace(descriptor, owner);
  } else if (companion >= 0) {
    environment.close_signal(companion);
  }
}

void Readiness::closing(int descriptor) {
  if (owners_.erase(descriptor) == 0 || !bench_.environment.threaded()) return;
  const int companion = companion_of(descriptor);
  forget_descriptor(descriptor);
  if (companion >= 0) bench_.environment.close_signal(companion);
}

Readiness::Owner Readiness::owner_of(int descriptor) const {
  const auto found = owners_.find(descriptor);
  return found != owners_.end() ? found->second : Owner{};
}

bool Readiness::provider_has(int descriptor) const {
  if (!bench_.real) return bench_.provider.is_readable(descriptor);
  pollfd entry{descriptor, POLLIN, 0};
  return plain_poll(&entry, 1, 0) > 0;
}

faults::Traits Readiness::traits_of_get(int descriptor) const {
  if (bench_.environment.is_nonblocking(descriptor)) return {faults::Traits::nonblocking};
  return signals_interrupt_calls() ? faults::Traits{faults::Traits::interruptible} : faults::Traits{};
}

Readiness::Turn::Turn(Readiness& readiness, int descriptor)
    : readiness_(readiness), descriptor_(readiness.owners_.contains(descriptor) ? descriptor : -1) {
  // On a descriptor that the pipeline does not watch, the reader sleeps in the provider.
  if (descriptor_ < 0) return;
  assert(!readiness_.is_being_read(descriptor_));
  readiness_.turns_.push_back(descriptor_);
}

Readiness::Turn::~Turn() {
  if (std::erase(readiness_.turns_, descriptor_) != 0) {
    readiness_.bench_.environment.notify_all(readiness_.next_in_turn_);
  }
}

bool Readiness::is_being_read(int descriptor) const {
  return std::ranges::find(turns_, descriptor) != turns_.end();
}

void Readiness::await_turn(int descriptor) {
  while (is_being_read(descriptor)) {
    bench_.environment.wait(next_in_turn_, never, {"another reader", {}});
  }
}

int Readiness::make_nonblocking(int descriptor) {
  const int flags = ::fcntl(descriptor, F_GETFL);
  const bool blocking = flags >= 0 && (flags & O_NONBLOCK) == 0;
  return blocking && ::fcntl(descriptor, F_SETFL, flags | O_NONBLOCK) == 0 ? flags : -1;
}

void Readiness::restore_flags(int descriptor, int flags) {
  ::fcntl(descriptor, F_SETFL, flags);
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
  if (companion < 0 || environment.is_nonblocking(descriptor) || provider_has(descriptor)) {
    return Source::provider;
  }
  pollfd both[] = {{descriptor, POLLIN, 0}, {companion, POLLIN, 0}};
  int error = 0;
  {
    const Unlocked unlocked(environment);
    if (plain_poll(both, 2, -1) < 0) error = errno;
    // The channel was destroyed under its reader, who would really sleep on in the kernel for ever.
    while (companion_of(descriptor) != companion) plain_poll(nullptr, 0, -1);
  }
  return error == EINTR && signals_interrupt_calls() ? Source::interrupted : Source::pipeline;
}

}  // namespace verbstorm::interpose
