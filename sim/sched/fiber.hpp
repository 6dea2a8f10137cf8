#pragma once

#include <boost/context/detail/fcontext.hpp>
#include <cstddef>

#include "sim/core/stack.hpp"

namespace verbstorm::sched {

// A stack and a place to resume on it, on one thread. Destroying a fiber never unwinds it.
class Fiber {
 public:
  using Entry = void (*)(void* argument);

  // Stands for the calling thread's own stack.
  Fiber();
  // `entry` must end in leave_for().
  Fiber(Entry entry, void* argument);
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  // Both are called on the running fiber.
  void switch_to(Fiber& next);
  [[noreturn]] void leave_for(Fiber& next);

  // Where a suspended fiber stands.
  [[nodiscard]] RawStack stack() const;

 private:
  static void start(boost::context::detail::transfer_t from);
  void jump(Fiber& next, void** fake_stack);
  void arrive(boost::context::detail::transfer_t from, void* fake_stack);

  boost::context::detail::fcontext_t context_ = nullptr;
  Entry entry_ = nullptr;
  void* argument_ = nullptr;
  const void* bottom_ = nullptr;
  std::size_t size_ = 0;
  void* frame_ = nullptr;
  Fiber* target_ = nullptr;
  [[maybe_unused]] void* tsan_fiber_ = nullptr;
};

}  // namespace verbstorm::sched
