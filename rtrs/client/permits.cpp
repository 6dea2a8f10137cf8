#include "rtrs/client/permits.hpp"

#include <bit>

#include "rtrs/transport/failure.hpp"

namespace rtrs::client {
namespace {

constexpr std::size_t word_bits = 64;

}  // namespace

void Permits::open(std::size_t count, unsigned service_count) {
  free_ = std::vector<rt::Atomic<std::uint64_t>>((count + word_bits - 1) / word_bits);
  for (std::size_t word = 0; word < free_.size(); ++word) {
    free_[word].store(~std::uint64_t{0} >> (word_bits - std::min(word_bits, count - word * word_bits)));
  }
  service_left_.store(service_count);
}

void Permits::close() {
  const rt::Lock lock(mutex_);
  closed_.store(true);
  returned_.notify_all();
}

Result<std::uint32_t> Permits::get(bool service, bool wait) {
  if (closed_.load()) return failure(ECONNABORTED, "the client is closed");
  // The rare service permits take an id and a share of the service depth together, under the lock.
  std::optional<std::uint32_t> id = service ? std::nullopt : take_id();
  if (id) return *id;
  if (!service && !wait) return failure(EAGAIN, "no permit is free");

  rt::Lock lock(mutex_);
  waiters_.fetch_add(1);
  returned_.wait(lock, [&] { return (id = try_get(service)) || !wait || closed_.load(); });
  waiters_.fetch_sub(1);
  if (id) return *id;
  return wait ? failure(ECONNABORTED, "the client is closed") : failure(EAGAIN, "no permit is free");
}

void Permits::put(std::uint32_t id, bool service) {
  if (service) service_left_.fetch_add(1);
  free_[id / word_bits].fetch_or(std::uint64_t{1} << id % word_bits);
  if (waiters_.load() == 0) return;
  const rt::Lock lock(mutex_);
  returned_.notify_all();
}

std::optional<std::uint32_t> Permits::try_get(bool service) {
  if (service && service_left_.load() == 0) return std::nullopt;
  const auto id = take_id();
  if (id && service) service_left_.fetch_sub(1);
  return id;
}

std::optional<std::uint32_t> Permits::take_id() {
  for (std::size_t word = 0; word < free_.size(); ++word) {
    for (std::uint64_t bits = free_[word].load(); bits != 0;) {
      if (free_[word].compare_exchange(bits, bits & (bits - 1))) {
        return static_cast<std::uint32_t>(word * word_bits + static_cast<unsigned>(std::countr_zero(bits)));
      }
    }
  }
  return std::nullopt;
}

}  // namespace rtrs::client
