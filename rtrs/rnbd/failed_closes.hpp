#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <string>

#include "rtrs/runtime/sync.hpp"

namespace rtrs::rnbd {

// The latest closes that failed, so that one which is sent again after a failover gets the same answer. It is
// the whole server's, since the session may have lost its last path and been made anew in between.
class FailedCloses {
 public:
  void remember(const std::string& session, std::uint32_t device, int error) {
    const rt::Lock lock(mutex_);
    if (closes_.size() == capacity) closes_.pop_front();
    closes_.push_back({session, device, error});
  }
  // 0 if it has not failed.
  int error_of(const std::string& session, std::uint32_t device) {
    const rt::Lock lock(mutex_);
    const auto found = std::ranges::find_if(
        closes_, [&](const Close& close) { return close.device == device && close.session == session; });
    return found == closes_.end() ? 0 : found->error;
  }

 private:
  static constexpr std::size_t capacity = 4096;
  struct Close {
    std::string session;
    std::uint32_t device;
    int error;
  };

  rt::Mutex mutex_;
  std::deque<Close> closes_;
};

}  // namespace rtrs::rnbd
