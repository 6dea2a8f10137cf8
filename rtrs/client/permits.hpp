#pragma once

#include <vector>

#include <rtrs/common.hpp>

#include "rtrs/runtime/sync.hpp"

namespace rtrs::client {

// The free chunk ids, lowest first, which keeps the memory in use small. Only waiting takes a lock.
class Permits {
 public:
  void open(std::size_t count, unsigned service_count);
  // Fails every get(), now and later.
  void close();

  Result<std::uint32_t> get(bool service, bool wait);
  void put(std::uint32_t id, bool service);

 private:
  std::optional<std::uint32_t> try_get(bool service);
  std::optional<std::uint32_t> take_id();

  std::vector<rt::Atomic<std::uint64_t>> free_;
  rt::Atomic<unsigned> service_left_;
  rt::Atomic<unsigned> waiters_;
  rt::Atomic<bool> closed_;
  rt::Mutex mutex_;
  rt::Condition returned_;
};

}  // namespace rtrs::client
