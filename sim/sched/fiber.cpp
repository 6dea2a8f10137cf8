#include "sim/sched/fiber.hpp"

#include <cxxabi.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdlib>
#include <utility>
#include <vector>

#include "sim/core/failure.hpp"
#include "sim/sched/sanitizers.hpp"

#ifdef __SANITIZE_THREAD__
extern "C" void AnnotateBenignRaceSized(const char* file, int line, void* address, std::size_t size,
                                        const char* why);
#endif

namespace verbstorm::sched {
namespace {

namespace context = boost::context::detail;

// Findings are symbolised on the fiber that made them, which takes far more stack than the program does.
// Only the pages touched cost memory.
constexpr std::size_t stack_size = std::size_t{1} << 20;
constexpr std::size_t guard_size = std::size_t{64} << 10;

// Mapping a stack costs more than a whole short run, so stacks are kept.
std::vector<const void*> spare_stacks;

const void* take_stack() {
  if (!spare_stacks.empty()) {
    const void* bottom = spare_stacks.back();
    spare_stacks.pop_back();
    return bottom;
  }
  void* memory = ::mmap(nullptr, guard_size + stack_size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED || ::mprotect(memory, guard_size, PROT_NONE) != 0) {
    throw RigBroke("no memory for another task's stack");
  }
  return static_cast<char*>(memory) + guard_size;
}

// The C++ runtime's record of exceptions in flight (Itanium ABI, 2.2.2). It is per thread, so fibers that
// shared it would rethrow each other's exceptions.
struct ExceptionState {
  void* caught = nullptr;
  unsigned int uncaught = 0;
};

struct ThreadState {
  ExceptionState* exceptions = reinterpret_cast<ExceptionState*>(abi::__cxa_get_globals());
  int* error = &errno;
};
thread_local const ThreadState thread_state;

}  // namespace

Fiber::Fiber() {
#ifdef __SANITIZE_THREAD__
  tsan_fiber_ = __tsan_get_current_fiber();
  AnnotateBenignRaceSized(__FILE__, __LINE__, &errno, sizeof errno, "each fiber has its own, at one address");
#endif
}

Fiber::Fiber(Entry entry, void* argument)
    : entry_(entry), argument_(argument), bottom_(take_stack()), size_(stack_size) {
  // Stacks that all start at the same offset in a page fight over the same cache sets.
  const std::size_t stagger =
      reinterpret_cast<std::uintptr_t>(bottom_) / (guard_size + stack_size) % 16 * 256;
  char* top = const_cast<char*>(static_cast<const char*>(bottom_)) + size_ - stagger;
  context_ = context::make_fcontext(top, size_ - stagger, &Fiber::start);
#ifdef __SANITIZE_THREAD__
  tsan_fiber_ = __tsan_create_fiber(0);
#endif
}

Fiber::~Fiber() {
  if (entry_ == nullptr) return;
  // Frames that never returned have left their red zones behind.
  const char* top = static_cast<const char*>(bottom_) + size_;
  [[maybe_unused]] const auto used = static_cast<std::size_t>(top - static_cast<const char*>(context_));
  ASAN_UNPOISON_MEMORY_REGION(context_, used);
#ifdef __SANITIZE_THREAD__
  // A fiber stopped inside the bench is still unobserved, and the sanitizer refuses to end such a one.
  if (frame_ == nullptr) __tsan_destroy_fiber(tsan_fiber_);
  // It would take the next fiber's use of this stack for a race with this one's.
  ::munmap(const_cast<char*>(top) - size_ - guard_size, guard_size + size_);
#else
  spare_stacks.push_back(bottom_);
#endif
}

void Fiber::switch_to(Fiber& next) {
  const ThreadState& thread = thread_state;
  const int error = *thread.error;
  const ExceptionState exceptions = std::exchange(*thread.exceptions, {});
  frame_ = __builtin_frame_address(0);
  void* fake_stack = nullptr;
  jump(next, &fake_stack);
  *thread.exceptions = exceptions;
  *thread.error = error;
}

void Fiber::leave_for(Fiber& next) {
  frame_ = nullptr;
  jump(next, nullptr);
  std::abort();
}

inline void Fiber::jump(Fiber& next, void** fake_stack) {
  target_ = &next;
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(fake_stack, next.bottom_, next.size_);
#endif
  const context::fcontext_t destination = next.context_;
#ifdef __SANITIZE_THREAD__
  void* const tsan_fiber = next.tsan_fiber_;
  if (fake_stack == nullptr) tsan::end_ignoring();
  __tsan_switch_to_fiber(tsan_fiber, __tsan_switch_to_fiber_no_sync);
#endif
  const context::transfer_t from = context::jump_fcontext(destination, this);
  arrive(from, fake_stack != nullptr ? *fake_stack : nullptr);
}

inline void Fiber::arrive(context::transfer_t from, [[maybe_unused]] void* fake_stack) {
  auto* previous = static_cast<Fiber*>(from.data);
  previous->context_ = from.fctx;
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(fake_stack, &previous->bottom_, &previous->size_);
#endif
}

void Fiber::start(context::transfer_t from) {
  tsan::begin_ignoring();
  Fiber* self = static_cast<Fiber*>(from.data)->target_;
  self->arrive(from, nullptr);
  self->entry_(self->argument_);
}

__attribute__((no_sanitize("address"))) RawStack Fiber::stack() const {
  RawStack stack;
  const auto top = reinterpret_cast<std::uintptr_t>(bottom_) + size_;
  auto* frame = static_cast<void**>(frame_);
  while (frame != nullptr && stack.depth < stack.addresses.size()) {
    auto* outer = static_cast<void**>(frame[0]);
    if (outer <= frame || reinterpret_cast<std::uintptr_t>(outer + 2) > top) break;
    stack.addresses[stack.depth++] = frame[1];
    frame = outer;
  }
  return stack;
}

}  // namespace verbstorm::sched
