#pragma once

#include <cstddef>
#include <optional>

#include "sim/core/result.hpp"

namespace verbstorm::scenario {

// While it lives, keeps the heap blocks that the RTRS library has taken and not given back. A pass of
// LeakSanitizer would cost as much as a hundred runs, and exists in one build only. One at a time.
class HeapWatch {
 public:
  HeapWatch(bool threaded, bool keep_stacks);
  ~HeapWatch();
  HeapWatch(const HeapWatch&) = delete;
  HeapWatch& operator=(const HeapWatch&) = delete;

  // For blocks that do not come from operator new.
  void add(void* block, std::size_t size);
  void remove(void* block);

  [[nodiscard]] std::size_t peak() const;
  [[nodiscard]] std::optional<Finding> leaks() const;
};

// While a HeapWatch lives: whether this is the code of librtrs or librtrs-rnbd.
bool is_in_the_stack(const void* code);

}  // namespace verbstorm::scenario
