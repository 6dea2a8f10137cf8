// epoll, for descriptors that the pipeline watches. A companion is registered with its descriptor's own data
// and flags, so even a wait that goes past these hooks reports it as the descriptor itself.

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "sim/interpose/waits/descriptors.hpp"
#include "sim/interpose/waits/wait_hooks.hpp"

namespace verbstorm::interpose {
namespace {

constexpr std::uint32_t epoll_input = EPOLLIN | EPOLLRDNORM;
constexpr std::uint32_t spent = EPOLLONESHOT;  // And no events, as the kernel leaves it.

int plain_epoll_ctl(int epoll, int operation, int descriptor, epoll_event* event) {
  static const auto next = next_definition<decltype(::epoll_ctl)>("epoll_ctl");
  return next(epoll, operation, descriptor, event);
}

void control_companion(int epoll, int operation, int descriptor, epoll_event event) {
  event.events &= ~static_cast<std::uint32_t>(EPOLLOUT | EPOLLWRNORM);
  const int companion = companion_of(descriptor);
  if (companion >= 0) plain_epoll_ctl(epoll, operation, companion, &event);
}

struct Interest {
  int descriptor;
  epoll_event event;
};

// The watched descriptors in each epoll set. A closed one is noticed when its number is next registered.
class Interests {
 public:
  void note(int epoll, int descriptor, const epoll_event* event) {
    const std::lock_guard guard(mutex_);
    if (event != nullptr && is_watched(descriptor)) {
      events_[{epoll, descriptor}] = *event;
    } else {
      events_.erase({epoll, descriptor});
    }
  }

  // False if another waiter has had the descriptor's one shot. Otherwise spends it, or if the waiter is not
  // to be `told`, arms the descriptor and its companion again.
  bool settle_shot(int epoll, int descriptor, bool told) {
    const std::lock_guard guard(mutex_);
    const auto found = events_.find({epoll, descriptor});
    if (found == events_.end() || found->second.events == spent) return false;
    if (told) found->second.events = spent;
    plain_epoll_ctl(epoll, EPOLL_CTL_MOD, descriptor, &found->second);
    control_companion(epoll, EPOLL_CTL_MOD, descriptor, found->second);
    return true;
  }

  std::vector<Interest> among(int epoll, std::span<const epoll_event> reported) {
    const std::lock_guard guard(mutex_);
    std::vector<Interest> found;
    for (auto each = events_.lower_bound({epoll, 0}); each != events_.end() && each->first.first == epoll;
         ++each) {
      const Interest interest{each->first.second, each->second};
      const auto is_its = [&](const epoll_event& event) { return event.data.u64 == interest.event.data.u64; };
      if (is_watched(interest.descriptor) && std::ranges::any_of(reported, is_its)) found.push_back(interest);
    }
    return found;
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<int, int>, epoll_event> events_;
};

Interests& interests() {
  static Interests& all = *new Interests;  // Never destroyed: threads go on waiting while a program exits.
  return all;
}

// Leaves one report for the descriptor if it has an event, and otherwise none. Other descriptors may have
// the same data, so no more are taken out than it and its companion account for. Returns the new count.
int settle_reports(int epoll, const Interest& interest, epoll_event* reported, int count) {
  pollfd pair[] = {{interest.descriptor, POLLIN, 0}, {companion_of(interest.descriptor), POLLIN, 0}};
  int unsettled = plain_poll(pair, 2, 0);
  const bool one_shot = (interest.event.events & EPOLLONESHOT) != 0;  // The two have one shot between them.
  if (one_shot) unsettled = std::max(unsettled, 1);
  if (unsettled <= 0 || ((interest.event.events & epoll_input) == 0 && interest.event.events != spent))
    return count;
  bool readable = confirm_readable(interest.descriptor);
  if (one_shot) readable = interests().settle_shot(epoll, interest.descriptor, readable) && readable;
  bool told = false;
  int kept = 0;
  for (epoll_event event : std::span(reported, static_cast<std::size_t>(count))) {
    if (event.data.u64 == interest.event.data.u64 && (event.events & epoll_input) != 0 && unsettled-- > 0) {
      if (!readable || told) event.events &= ~epoll_input;
      told = told || event.events != 0;
    }
    if (event.events != 0) reported[kept++] = event;
  }
  return kept;
}

template <typename Wait>
int epoll_watched(int epoll, epoll_event* reported, Timeout timeout, Wait wait) {
  for (;; timeout.begin_again()) {
    int count = wait(timeout);
    if (count <= 0 || !watches_any()) return count;
    for (const Interest& interest : interests().among(epoll, {reported, static_cast<std::size_t>(count)})) {
      count = settle_reports(epoll, interest, reported, count);
    }
    if (count > 0) return count;
  }
}

}  // namespace
}  // namespace verbstorm::interpose

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

int epoll_ctl(int epoll, int operation, int descriptor, epoll_event* event) noexcept {
  using namespace verbstorm::interpose;
  const int result = plain_epoll_ctl(epoll, operation, descriptor, event);
  if (result != 0 || !watches_any()) return result;
  const bool removes = operation == EPOLL_CTL_DEL;
  interests().note(epoll, descriptor, removes ? nullptr : event);
  control_companion(epoll, operation, descriptor, removes ? epoll_event{} : *event);
  return 0;
}

int epoll_wait(int epoll, epoll_event* reported, int most, int timeout_ms) {
  using namespace verbstorm::interpose;
  static const auto next = next_definition<decltype(::epoll_wait)>("epoll_wait");
  return epoll_watched(epoll, reported, Timeout(timeout_ms), [&](const Timeout& timeout) {
    return next(epoll, reported, most, timeout.left_ms());
  });
}

int epoll_pwait(int epoll, epoll_event* reported, int most, int timeout_ms, const sigset_t* mask) {
  using namespace verbstorm::interpose;
  static const auto next = next_definition<decltype(::epoll_pwait)>("epoll_pwait");
  return epoll_watched(epoll, reported, Timeout(timeout_ms), [&](const Timeout& timeout) {
    return next(epoll, reported, most, timeout.left_ms(), mask);
  });
}

int epoll_pwait2(int epoll, epoll_event* reported, int most, const timespec* limit, const sigset_t* mask) {
  using namespace verbstorm::interpose;
  static const auto next = next_definition<decltype(::epoll_pwait2)>("epoll_pwait2");
  return epoll_watched(epoll, reported, Timeout(limit), [&](const Timeout& timeout) {
    return next(epoll, reported, most, timeout.left(), mask);
  });
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
