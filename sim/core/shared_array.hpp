#pragma once

#include <sys/mman.h>

#include <cstddef>

#include "sim/core/failure.hpp"

namespace verbstorm {

// Zeroed values that a process shares with those it forks, and that outlive their deaths.
template <typename Value>
class SharedArray {
 public:
  explicit SharedArray(std::size_t count)
      : bytes_(count * sizeof(Value)),
        memory_(::mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) {
    if (memory_ == MAP_FAILED) throw RigBroke("no memory to share with the workers");
  }
  ~SharedArray() { ::munmap(memory_, bytes_); }
  SharedArray(const SharedArray&) = delete;
  SharedArray& operator=(const SharedArray&) = delete;

  Value& operator[](std::size_t index) const { return static_cast<Value*>(memory_)[index]; }

 private:
  std::size_t bytes_;
  void* memory_;
};

}  // namespace verbstorm
