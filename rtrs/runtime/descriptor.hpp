#pragma once

#include <unistd.h>

#include <utility>

namespace rtrs::rt {

// Owns a file descriptor, if it is not negative.
template <int (*close_it)(int)>
class BasicDescriptor {
 public:
  BasicDescriptor() = default;
  explicit BasicDescriptor(int number) : number_(number) {}
  BasicDescriptor(BasicDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  BasicDescriptor& operator=(BasicDescriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~BasicDescriptor() { reset(); }

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  void reset() {
    if (number_ >= 0) close_it(std::exchange(number_, -1));
  }

 private:
  int number_ = -1;
};

using Descriptor = BasicDescriptor<::close>;

}  // namespace rtrs::rt
