// The fortified header defines poll inline, and so would clash with the definition here.
#undef _FORTIFY_SOURCE
#include "sim/interpose/descriptors.hpp"

#include <dlfcn.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <span>
#include <vector>

namespace verbstorm::interpose {
namespace {

// Each holds a companion's number plus one. Any thread may poll, so there is no lock.
std::array<std::atomic<int>, 65536> companions{};
std::atomic<int> companion_count{0};

template <typename Function>
Function* next_definition(const char* symbol) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, symbol));
}

int readable_companion(const pollfd& entry) {
  return (entry.events & (POLLIN | POLLRDNORM)) != 0 ? companion_of(entry.fd) : -1;
}

template <typename Wait>
int poll_with_companions(pollfd* entries, nfds_t count, Wait wait) {
  if (companion_count.load(std::memory_order_relaxed) == 0) return wait(entries, count);
  const std::span asked(entries, count);
  std::vector<pollfd> all;
  std::vector<std::size_t> owners;
  for (std::size_t index = 0; index < count; ++index) {
    const int companion = readable_companion(asked[index]);
    if (companion < 0) continue;
    if (all.empty()) all.assign(asked.begin(), asked.end());
    all.push_back({companion, POLLIN, 0});
    owners.push_back(index);
  }
  if (all.empty()) return wait(entries, count);
  if (wait(all.data(), all.size()) < 0) return -1;

  for (std::size_t extra = 0; extra < owners.size(); ++extra) {
    pollfd& owner = all[owners[extra]];
    if ((all[count + extra].revents & POLLIN) != 0) {
      owner.revents = static_cast<short>(owner.revents | (owner.events & (POLLIN | POLLRDNORM)));
    }
  }
  int ready = 0;
  for (std::size_t index = 0; index < count; ++index) {
    asked[index].revents = all[index].revents;
    ready += all[index].revents != 0 ? 1 : 0;
  }
  return ready;
}

template <typename Wait>
int select_with_companions(int limit, fd_set* read, fd_set* write, fd_set* except, Wait wait) {
  if (read == nullptr || limit > FD_SETSIZE || companion_count.load(std::memory_order_relaxed) == 0) {
    return wait(limit, read, write, except);
  }
  // The caller's sets may be no longer than `limit` needs, so the longer ones are copies.
  const std::array given{read, write, except};
  std::array<fd_set, 3> sets{};
  std::vector<std::pair<int, int>> pairs;
  int longer = limit;
  for (int descriptor = 0; descriptor < limit; ++descriptor) {
    for (std::size_t set = 0; set < sets.size(); ++set) {
      if (given[set] != nullptr && FD_ISSET(descriptor, given[set])) FD_SET(descriptor, &sets[set]);
    }
    const int companion = FD_ISSET(descriptor, read) ? companion_of(descriptor) : -1;
    if (companion < 0 || companion >= FD_SETSIZE) continue;
    FD_SET(companion, sets.data());
    pairs.emplace_back(descriptor, companion);
    longer = std::max(longer, companion + 1);
  }
  if (wait(longer, sets.data(), &sets[1], &sets[2]) < 0) return -1;

  for (const auto& [descriptor, companion] : pairs) {
    if (FD_ISSET(companion, sets.data())) FD_SET(descriptor, sets.data());
    FD_CLR(companion, sets.data());
  }
  int ready = 0;
  for (std::size_t set = 0; set < sets.size(); ++set) {
    for (int descriptor = 0; given[set] != nullptr && descriptor < limit; ++descriptor) {
      FD_CLR(descriptor, given[set]);
      if (!FD_ISSET(descriptor, &sets[set])) continue;
      FD_SET(descriptor, given[set]);
      ++ready;
    }
  }
  return ready;
}

}  // namespace

int companion_of(int descriptor) {
  const auto index = static_cast<std::size_t>(descriptor);
  return index < companions.size() ? companions[index].load() - 1 : -1;
}

bool set_companion(int descriptor, int companion) {
  const auto index = static_cast<std::size_t>(descriptor);
  if (index >= companions.size()) return false;
  const bool had_one = companions[index].exchange(companion + 1) != 0;
  companion_count += (companion >= 0 ? 1 : 0) - (had_one ? 1 : 0);
  return true;
}

void forget_companions() {
  for (int descriptor = 0; companion_count > 0; ++descriptor) set_companion(descriptor, -1);
}

int plain_poll(pollfd* entries, std::size_t count, int timeout_ms) {
  static const auto next = next_definition<decltype(::poll)>("poll");
  return next(entries, count, timeout_ms);
}

}  // namespace verbstorm::interpose

using namespace verbstorm::interpose;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

int poll(pollfd* entries, nfds_t count, int timeout_ms) {
  return poll_with_companions(entries, count,
                              [&](pollfd* all, nfds_t size) { return plain_poll(all, size, timeout_ms); });
}

int ppoll(pollfd* entries, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  static const auto next = next_definition<decltype(::ppoll)>("ppoll");
  return poll_with_companions(entries, count,
                              [&](pollfd* all, nfds_t size) { return next(all, size, timeout, mask); });
}

int __poll_chk(pollfd* entries, nfds_t count, int timeout_ms, std::size_t bytes) {
  if (bytes / sizeof(pollfd) < count) std::abort();
  return poll(entries, count, timeout_ms);
}

int __ppoll_chk(pollfd* entries, nfds_t count, const timespec* timeout, const sigset_t* mask,
                std::size_t bytes) {
  if (bytes / sizeof(pollfd) < count) std::abort();
  return ppoll(entries, count, timeout, mask);
}

int select(int limit, fd_set* read, fd_set* write, fd_set* except, timeval* timeout) {
  static const auto next = next_definition<decltype(::select)>("select");
  return select_with_companions(
      limit, read, write, except,
      [&](int size, fd_set* in, fd_set* out, fd_set* other) { return next(size, in, out, other, timeout); });
}

int pselect(int limit, fd_set* read, fd_set* write, fd_set* except, const timespec* timeout,
            const sigset_t* mask) {
  static const auto next = next_definition<decltype(::pselect)>("pselect");
  return select_with_companions(limit, read, write, except,
                                [&](int size, fd_set* in, fd_set* out, fd_set* other) {
                                  return next(size, in, out, other, timeout, mask);
                                });
}

// The companion is registered with the same data and flags, so it is reported as the descriptor itself.
int epoll_ctl(int epoll, int operation, int descriptor, epoll_event* event) noexcept {
  static const auto next = next_definition<decltype(::epoll_ctl)>("epoll_ctl");
  const int result = next(epoll, operation, descriptor, event);
  const int companion = companion_of(descriptor);
  if (result == 0 && companion >= 0) {
    epoll_event only_input = operation != EPOLL_CTL_DEL ? *event : epoll_event{};
    only_input.events &= ~static_cast<std::uint32_t>(EPOLLOUT | EPOLLWRNORM);
    next(epoll, operation, companion, &only_input);
  }
  return result;
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
