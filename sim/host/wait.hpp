#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "sim/core/types.hpp"

namespace verbstorm::host {

// For what the kernel finishes in the background and gives no notice of. False if `limit` passed first.
bool wait_until(Duration limit, auto&& done) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (std::chrono::milliseconds pause(1); !done(); pause = std::min(pause * 2, decltype(pause)(50))) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace verbstorm::host
