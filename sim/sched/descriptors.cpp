#include "sim/sched/descriptors.hpp"

#include "sim/sched/sanitizers.hpp"

namespace verbstorm::sched {
namespace {

// Far above any real descriptor, so that a stray system call fails instead of hitting another file.
constexpr int first_descriptor = 1 << 28;

// An address for ThreadSanitizer to order a descriptor's writers and readers by.
void* sync_address(int descriptor) {
  static std::uint64_t addresses[1024];
  return &addresses[static_cast<std::size_t>(descriptor) % std::size(addresses)];
}

}  // namespace

ObjectRef Descriptors::object(int descriptor) {
  if (descriptor < first_descriptor) return {};
  return {ObjectKind::descriptor, static_cast<std::uint32_t>(descriptor - first_descriptor + 1)};
}

int Descriptors::open() {
  if (closed_.empty()) {
    closed_.push_back(first_descriptor + static_cast<int>(entries_.size()));
    entries_.emplace_back();
  }
  const int descriptor = closed_.back();
  closed_.pop_back();
  entries_[static_cast<std::size_t>(descriptor - first_descriptor)].open = true;
  return descriptor;
}

// As on Linux, this does not wake a task that is polling the descriptor.
void Descriptors::close(int descriptor) {
  Entry* entry = find(descriptor);
  if (entry == nullptr) return;
  entry->open = entry->nonblocking = false;
  entry->sources = 0;
  entry->pollers.clear();
  closed_.push_back(descriptor);
}

void Descriptors::set_ready(int descriptor, std::uint8_t sources, bool ready) {
  Entry* entry = find(descriptor);
  if (entry == nullptr) return;
  entry->sources = static_cast<std::uint8_t>(ready ? entry->sources | sources : entry->sources & ~sources);
  if (on_change) on_change(descriptor, ready);
  if (!ready) return;
  if (scheduler_.current() != 0) tsan::release(sync_address(descriptor));
  for (const TaskId poller : entry->pollers) scheduler_.wake(poller);
}

bool Descriptors::set_nonblocking(int descriptor) {
  Entry* entry = find(descriptor);
  if (entry != nullptr) entry->nonblocking = true;
  return entry != nullptr;
}

bool Descriptors::is_nonblocking(int descriptor) {
  const Entry* entry = find(descriptor);
  return entry != nullptr && entry->nonblocking;
}

int Descriptors::poll(std::span<pollfd> descriptors, Time deadline) {
  const ObjectRef first = descriptors.empty() ? ObjectRef{} : object(descriptors.front().fd);
  scheduler_.point(first);
  const TaskId self = scheduler_.current();
  for (;;) {
    const int ready = scan(descriptors);
    if (ready > 0 || scheduler_.now() >= deadline) return ready;
    for (const pollfd& each : descriptors) {
      if (Entry* entry = find(each.fd)) entry->pollers.push_back(self);
    }
    scheduler_.wait(nullptr, deadline, {"an event on", first});
    for (const pollfd& each : descriptors) {
      if (Entry* entry = find(each.fd)) std::erase(entry->pollers, self);
    }
  }
}

Descriptors::Entry* Descriptors::find(int descriptor) {
  if (descriptor < first_descriptor) return nullptr;
  const auto index = static_cast<std::size_t>(descriptor - first_descriptor);
  return index < entries_.size() && entries_[index].open ? &entries_[index] : nullptr;
}

int Descriptors::scan(std::span<pollfd> descriptors) {
  int ready = 0;
  for (pollfd& each : descriptors) {
    each.revents = 0;
    if (each.fd < 0) continue;
    if (const Entry* entry = find(each.fd); entry == nullptr) {
      each.revents = POLLNVAL;
    } else if (entry->sources != 0) {
      each.revents = POLLIN;
      tsan::acquire(sync_address(each.fd));
    }
    if (each.revents != 0) ++ready;
  }
  return ready;
}

}  // namespace verbstorm::sched
