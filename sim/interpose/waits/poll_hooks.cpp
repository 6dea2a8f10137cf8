// poll and select, for descriptors that the pipeline watches.

// The fortified header defines poll inline, and so would clash with the definition here.
#undef _FORTIFY_SOURCE
#include <poll.h>
#include <sys/select.h>

#include <array>
#include <cstdlib>
#include <span>
#include <vector>

#include "sim/interpose/waits/descriptors.hpp"
#include "sim/interpose/waits/wait_hooks.hpp"

namespace verbstorm::interpose {
namespace {

constexpr short input = POLLIN | POLLRDNORM;

// An entry that awaits input on a watched descriptor, and where its companion's entry is, if it has one.
struct Awaited {
  std::size_t own;
  std::size_t companion;
};

template <typename Wait>
int poll_watched(std::span<pollfd> asked, Timeout timeout, Wait wait) {
  std::vector<pollfd> all;
  std::vector<Awaited> awaited;
  for (std::size_t index = 0; index < asked.size(); ++index) {
    if ((asked[index].events & input) == 0 || !is_watched(asked[index].fd)) continue;
    if (all.empty()) all.assign(asked.begin(), asked.end());
    const int companion = companion_of(asked[index].fd);
    awaited.push_back({index, companion >= 0 ? all.size() : index});
    if (companion >= 0) all.push_back({companion, POLLIN, 0});
  }
  if (all.empty()) return wait(asked.data(), asked.size(), timeout);

  for (;; timeout.begin_again()) {
    const int woken = wait(all.data(), all.size(), timeout);
    if (woken < 0) return woken;
    for (const auto [own, companion] : awaited) {
      if (((all[own].revents | all[companion].revents) & input) == 0) continue;
      const int confirmed = confirm_readable(all[own].fd) ? all[own].events & input : 0;
      all[own].revents = static_cast<short>((all[own].revents & ~input) | confirmed);
    }
    int ready = 0;
    for (std::size_t index = 0; index < asked.size(); ++index) {
      asked[index].revents = all[index].revents;
      ready += all[index].revents != 0 ? 1 : 0;
    }
    if (ready > 0 || woken == 0) return ready;
  }
}

using Sets = std::array<fd_set, 3>;
using GivenSets = std::array<fd_set*, 3>;

int hand_back(const Sets& sets, int limit, const GivenSets& given) {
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

// `wait` keeps its own time: each call of it goes on with what the one before left.
template <typename Wait>
int select_watched(int limit, const GivenSets& given, Wait wait) {
  if (given[0] == nullptr || limit > FD_SETSIZE || !watches_any()) return wait(limit, given);
  // The caller's sets may be no longer than `limit` needs, so the longer ones are copies.
  Sets wanted{};
  std::vector<std::pair<int, int>> awaited;
  int longer = limit;
  for (int descriptor = 0; descriptor < limit; ++descriptor) {
    for (std::size_t set = 0; set < wanted.size(); ++set) {
      if (given[set] != nullptr && FD_ISSET(descriptor, given[set])) FD_SET(descriptor, &wanted[set]);
    }
    if (!FD_ISSET(descriptor, given[0]) || !is_watched(descriptor)) continue;
    int companion = companion_of(descriptor);
    if (companion < 0 || companion >= FD_SETSIZE) companion = descriptor;
    FD_SET(companion, wanted.data());
    awaited.emplace_back(descriptor, companion);
    longer = std::max(longer, companion + 1);
  }
  if (awaited.empty()) return wait(limit, given);

  while (true) {
    Sets sets = wanted;
    const int woken = wait(longer, GivenSets{sets.data(), &sets[1], &sets[2]});
    if (woken < 0) return woken;
    for (const auto& [descriptor, companion] : awaited) {
      if (!FD_ISSET(descriptor, sets.data()) && !FD_ISSET(companion, sets.data())) continue;
      FD_CLR(companion, sets.data());
      FD_CLR(descriptor, sets.data());
      if (confirm_readable(descriptor)) FD_SET(descriptor, sets.data());
    }
    if (const int ready = hand_back(sets, limit, given); ready > 0 || woken == 0) return ready;
  }
}

}  // namespace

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
  if (!watches_any()) return plain_poll(entries, count, timeout_ms);
  return poll_watched({entries, count}, Timeout(timeout_ms),
                      [](pollfd* all, nfds_t size, const Timeout& timeout) {
                        return plain_poll(all, size, timeout.left_ms());
                      });
}

int ppoll(pollfd* entries, nfds_t count, const timespec* limit, const sigset_t* mask) {
  static const auto next = next_definition<decltype(::ppoll)>("ppoll");
  if (!watches_any()) return next(entries, count, limit, mask);
  return poll_watched({entries, count}, Timeout(limit),
                      [&](pollfd* all, nfds_t size, const Timeout& timeout) {
                        return next(all, size, timeout.left(), mask);
                      });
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

// Linux takes the time spent off `timeout` itself.
int select(int limit, fd_set* read, fd_set* write, fd_set* except, timeval* timeout) {
  static const auto next = next_definition<decltype(::select)>("select");
  return select_watched(limit, {read, write, except}, [&](int size, const GivenSets& sets) {
    return next(size, sets[0], sets[1], sets[2], timeout);
  });
}

int pselect(int limit, fd_set* read, fd_set* write, fd_set* except, const timespec* longest,
            const sigset_t* mask) {
  static const auto next = next_definition<decltype(::pselect)>("pselect");
  Timeout timeout(longest);
  return select_watched(limit, {read, write, except}, [&](int size, const GivenSets& sets) {
    const int woken = next(size, sets[0], sets[1], sets[2], timeout.left(), mask);
    timeout.begin_again();
    return woken;
  });
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
