#pragma once

#include <dlfcn.h>

#include <chrono>
#include <ctime>

// What the hooks of poll, select and epoll share.
namespace verbstorm::interpose {

template <typename Function>
Function* next_definition(const char* symbol) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, symbol));
}

// A wait that a fault's event woke for nothing begins again, with what is left of its time. The first round
// gets the caller's own value.
class Timeout {
 public:
  // Null and negative mean for ever.
  explicit Timeout(const timespec* limit)
      : endless_(limit == nullptr), left_(endless_ ? timespec{} : *limit) {}
  explicit Timeout(int milliseconds)
      : endless_(milliseconds < 0), left_{milliseconds / 1000, milliseconds % 1000 * 1'000'000L} {}

  [[nodiscard]] const timespec* left() const { return endless_ ? nullptr : &left_; }
  [[nodiscard]] int left_ms() const {
    return endless_ ? -1 : static_cast<int>(left_.tv_sec * 1000 + (left_.tv_nsec + 999'999) / 1'000'000);
  }

  void begin_again() {
    using namespace std::chrono;
    const auto now = steady_clock::now();
    const nanoseconds spent = now - start_;
    start_ = now;
    left_.tv_sec -= spent / seconds(1);
    left_.tv_nsec -= (spent % seconds(1)).count();
    if (left_.tv_nsec < 0) left_ = {left_.tv_sec - 1, left_.tv_nsec + 1'000'000'000};
    if (left_.tv_sec < 0) left_ = {};
  }

 private:
  bool endless_;
  timespec left_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace verbstorm::interpose
