#include "sim/interpose/waits/descriptors.hpp"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cerrno>

#include "sim/interpose/pipeline.hpp"

namespace verbstorm::interpose {
namespace {

// Each holds 0 if it is not watched, or else its companion's number plus two. Any thread may poll, so there
// is no lock.
std::array<std::atomic<int>, 65536> watched_descriptors{};
std::atomic<int> watched_count{0};

int entry_of(int descriptor) {
  const auto index = static_cast<std::size_t>(descriptor);
  return index < watched_descriptors.size() ? watched_descriptors[index].load() : 0;
}

bool set_entry(int descriptor, int entry) {
  const auto index = static_cast<std::size_t>(descriptor);
  if (index >= watched_descriptors.size()) return false;
  const bool was_watched = watched_descriptors[index].exchange(entry) != 0;
  watched_count += (entry != 0 ? 1 : 0) - (was_watched ? 1 : 0);
  return true;
}

}  // namespace

bool watch_descriptor(int descriptor, int companion) {
  return set_entry(descriptor, companion + 2);
}

void forget_descriptor(int descriptor) {
  set_entry(descriptor, 0);
}

void forget_descriptors() {
  for (int descriptor = 0; watched_count > 0; ++descriptor) forget_descriptor(descriptor);
}

bool watches_any() {
  return watched_count.load(std::memory_order_relaxed) != 0;
}

bool is_watched(int descriptor) {
  return entry_of(descriptor) != 0;
}

int companion_of(int descriptor) {
  const int entry = entry_of(descriptor);
  return entry != 0 ? entry - 2 : -1;
}

bool confirm_readable(int descriptor) {
  const int errno_before = errno;
  int cancellable = 0;
  ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
  const bool readable = has_event(descriptor);
  ::pthread_setcancelstate(cancellable, nullptr);
  errno = errno_before;
  return readable;
}

}  // namespace verbstorm::interpose
