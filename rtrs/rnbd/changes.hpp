#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "rtrs/runtime/sync.hpp"

namespace rtrs::rnbd {

// The writes, discards and zeroings of one file that have been accepted and have not ended.
class Changes {
 public:
  // Never 0.
  std::uint64_t begin() {
    const rt::Lock lock(mutex_);
    return pending_.emplace_back(++last_);
  }
  void end(std::uint64_t change) {
    const rt::Lock lock(mutex_);
    pending_.erase(std::ranges::lower_bound(pending_, change));
    ended_.notify_all();
  }
  // Waits for those that have begun, but not for later ones.
  void wait_out() {
    rt::Lock lock(mutex_);
    ended_.wait(lock, [this, last = last_] { return pending_.empty() || pending_.front() > last; });
  }

 private:
  rt::Mutex mutex_;
  rt::Condition ended_;
  std::uint64_t last_ = 0;
  std::vector<std::uint64_t> pending_;  // In rising order.
};

}  // namespace rtrs::rnbd
