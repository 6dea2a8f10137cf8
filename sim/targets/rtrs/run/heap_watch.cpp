#include "sim/targets/rtrs/run/heap_watch.hpp"

#include <fmt/core.h>
#include <link.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <ext/malloc_allocator.h>
#include <mutex>
#include <new>
#include <span>
#include <utility>

#include "rtrs/rnbd/files.hpp"
#include "rtrs/runtime/runtime.hpp"
#include "sim/core/flat_map.hpp"
#include "sim/sched/sanitizers.hpp"

namespace verbstorm::scenario {
namespace {

// The table is used from inside operator new and operator delete, so it lives on malloc's memory.
template <typename Value>
using OnMalloc = __gnu_cxx::malloc_allocator<Value>;

struct Block {
  std::size_t size = 0;
  std::uint64_t serial = 0;
  const void* caller = nullptr;
  RawStack* stack = nullptr;
};

struct CodeRange {
  std::uintptr_t begin = 0;
  std::uintptr_t size = 0;
  bool holds(const void* address) const { return reinterpret_cast<std::uintptr_t>(address) - begin < size; }
};

// Of the library that holds this function.
template <typename Function>
CodeRange library_code(Function* function) {
  const auto visit = [](dl_phdr_info* module, std::size_t /*size*/, void* result) {
    CodeRange& found = *static_cast<CodeRange*>(result);
    for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
      const CodeRange range{module->dlpi_addr + segment.p_vaddr, segment.p_memsz};
      if (segment.p_type == PT_LOAD && found.begin - range.begin < range.size) found = range;
    }
    return 0;
  };
  CodeRange range{reinterpret_cast<std::uintptr_t>(function)};
  ::dl_iterate_phdr(visit, &range);
  return range;
}

struct Watch {
  std::atomic<bool> on{false};
  bool threaded = false;
  bool keep_stacks = false;
  CodeRange stack;
  CodeRange rnbd;
  std::atomic_flag busy;
  FlatMap<Block, OnMalloc>* blocks = nullptr;  // By address, while a HeapWatch lives.
  std::uint64_t serial = 0;
  std::size_t peak = 0;

  // Under ThreadSanitizer it is relaxed, so as not to order the threads of the program.
  void lock() {
    sched::tsan::begin_ignoring();
    while (threaded &&
           busy.test_and_set(sched::tsan::enabled ? std::memory_order_relaxed : std::memory_order_acquire)) {
      ::sched_yield();
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  void unlock() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (threaded) busy.clear(sched::tsan::enabled ? std::memory_order_relaxed : std::memory_order_release);
    sched::tsan::end_ignoring();
  }
};
constinit Watch watch;

void remember(void* address, std::size_t size, const void* caller) {
  RawStack* stack = nullptr;
  if (watch.keep_stacks) {
    const sched::tsan::Unobserved unobserved;
    stack = static_cast<RawStack*>(std::malloc(sizeof(RawStack)));
    if (stack != nullptr) *stack = capture_stack(caller);
  }
  const std::lock_guard guard(watch);
  if (watch.blocks == nullptr) return std::free(stack);
  watch.blocks->set(reinterpret_cast<std::uintptr_t>(address), {size, ++watch.serial, caller, stack});
  watch.peak = std::max(watch.peak, watch.blocks->size());
}

void forget(void* address) {
  if (!watch.on.load(std::memory_order_relaxed) || address == nullptr) return;
  const std::lock_guard guard(watch);
  if (watch.blocks == nullptr) return;
  const auto key = reinterpret_cast<std::uintptr_t>(address);
  if (watch.keep_stacks) std::free(watch.blocks->find(key).stack);
  watch.blocks->erase(key);
}

void* take(std::size_t size, const void* caller) noexcept {
  void* address = std::malloc(std::max<std::size_t>(size, 1));
  if (watch.on.load(std::memory_order_relaxed) && is_in_the_stack(caller) && address != nullptr) {
    remember(address, size, caller);
  }
  return address;
}

void* take_or_throw(std::size_t size, const void* caller) {
  void* address = take(size, caller);
  if (address == nullptr) throw std::bad_alloc();
  return address;
}

void give_back(void* address) noexcept {
  forget(address);
  std::free(address);
}

}  // namespace

bool is_in_the_stack(const void* code) {
  return watch.stack.holds(code) || watch.rnbd.holds(code);
}

HeapWatch::HeapWatch(bool threaded, bool keep_stacks) {
  if (watch.stack.size == 0) {
    watch.stack = library_code(&rtrs::rt::set_runtime);
    watch.rnbd = library_code(&rtrs::rnbd::set_files);
  }
  watch.threaded = threaded;
  watch.keep_stacks = keep_stacks;
  watch.peak = 0;
  watch.blocks = new FlatMap<Block, OnMalloc>;
  watch.on = true;
}

HeapWatch::~HeapWatch() {
  watch.on = false;
  const std::lock_guard guard(watch);
  watch.blocks->for_each([](const Block& block) { std::free(block.stack); });
  delete std::exchange(watch.blocks, nullptr);
}

void HeapWatch::add(void* block, std::size_t size) {
  remember(block, size, nullptr);
}

void HeapWatch::remove(void* block) {
  forget(block);
}

std::size_t HeapWatch::peak() const {
  const std::lock_guard guard(watch);
  return watch.peak;
}

std::optional<Finding> HeapWatch::leaks() const {
  std::unique_lock guard(watch);
  const std::size_t count = watch.blocks->size();
  if (count == 0) return std::nullopt;
  std::size_t bytes = 0;
  Block oldest{.serial = UINT64_MAX};
  watch.blocks->for_each([&](const Block& block) {
    bytes += block.size;
    if (block.serial < oldest.serial) oldest = block;
  });
  guard.unlock();
  Finding finding{"heap-leak",
                  fmt::format("the stack never freed {} bytes, in {} of its blocks", bytes, count)};
  finding.site = reinterpret_cast<std::uintptr_t>(oldest.caller);
  if (oldest.stack != nullptr) finding.stacks.push_back({"the first was made at", symbolise(*oldest.stack)});
  return finding;
}

}  // namespace verbstorm::scenario

using verbstorm::scenario::give_back;
using verbstorm::scenario::take;
using verbstorm::scenario::take_or_throw;

void* operator new(std::size_t size) {
  return take_or_throw(size, __builtin_return_address(0));
}
void* operator new[](std::size_t size) {
  return take_or_throw(size, __builtin_return_address(0));
}
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return take(size, __builtin_return_address(0));
}
void* operator new[](std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return take(size, __builtin_return_address(0));
}
void operator delete(void* address) noexcept {
  give_back(address);
}
void operator delete[](void* address) noexcept {
  give_back(address);
}
void operator delete(void* address, std::size_t /*size*/) noexcept {
  give_back(address);
}
void operator delete[](void* address, std::size_t /*size*/) noexcept {
  give_back(address);
}
