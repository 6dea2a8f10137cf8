#pragma once

#include <sanitizer/asan_interface.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <new>
#include <type_traits>
#include <vector>

#include "sim/core/invariant.hpp"

// The fabric's memory. Nothing goes back to the heap before the fabric ends, so a stale handle still points
// at an object of its type, and teardown has only a few blocks to free.
namespace verbstorm::fabric {

class Arena {
 public:
  std::pmr::memory_resource& blocks() { return blocks_; }

  // For short-lived things that the program never sees.
  void* take(std::size_t size) {
    const unsigned order = order_of(size);
    Spare* spare = spare_[order];
    if (spare == nullptr) return blocks_.allocate(std::size_t{1} << order, alignof(std::max_align_t));
    spare_[order] = spare->next;
    return spare;
  }
  void give(void* memory, std::size_t size) {
    Spare*& first = spare_[order_of(size)];
    first = new (memory) Spare{first};
  }

 private:
  struct Spare {
    Spare* next;
  };
  static unsigned order_of(std::size_t size) {
    return static_cast<unsigned>(std::bit_width((size - 1) | (sizeof(Spare) - 1)));
  }

  std::pmr::monotonic_buffer_resource blocks_{48 * 1024, std::pmr::new_delete_resource()};
  std::array<Spare*, 34> spare_{};
};

// A queue linked through its nodes' `next`.
template <typename Node>
class Fifo {
 public:
  [[nodiscard]] Node* front() const { return first_; }
  [[nodiscard]] bool empty() const { return first_ == nullptr; }
  [[nodiscard]] std::uint32_t size() const { return size_; }

  void push(Node& node) {
    node.next = nullptr;
    (first_ == nullptr ? first_ : last_->next) = &node;
    last_ = &node;
    ++size_;
  }
  Node& pop() {
    invariant(size_ > 0 && first_ != nullptr, "nothing is taken from an empty queue");
    Node& node = *first_;
    first_ = static_cast<Node*>(node.next);
    --size_;
    return node;
  }
  // Takes out the nodes that match, and hands each to `dispose`.
  template <typename Matches, typename Dispose>
  void extract_if(Matches matches, Dispose dispose) {
    for (std::uint32_t left = size_; left > 0; --left) {
      Node& node = pop();
      matches(node) ? dispose(node) : push(node);
    }
  }

 private:
  Node* first_ = nullptr;
  Node* last_ = nullptr;
  std::uint32_t size_ = 0;
};

// The base of whatever lives in a Pool.
struct Pooled {
  // An object is `closing` while its destroy waits for acks.
  enum class Life : std::uint8_t { free, live, closing };
  Life life = Life::live;
  std::uint32_t index = 0;
  std::uint32_t generation = 0;
  Pooled* next_free = nullptr;

  [[nodiscard]] bool live() const { return life == Life::live; }
};

// A pointer that turns null when its object is destroyed.
template <typename T>
class Ref {
 public:
  Ref() = default;
  Ref(T* object) : object_(object), generation_(object != nullptr ? object->generation : 0) {}
  [[nodiscard]] T* get() const {
    return object_ != nullptr && object_->live() && object_->generation == generation_ ? object_ : nullptr;
  }
  bool operator==(const Ref&) const = default;

 private:
  T* object_ = nullptr;
  std::uint32_t generation_ = 0;
};

// An address that came straight back would make a stale handle look valid, so `quarantine` others go first.
template <typename T, std::size_t quarantine = 128>
class Pool {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  explicit Pool(Arena& arena) : slots_(&arena.blocks()) {}

  T& create() {
    if (free_count_ > quarantine) return recycle();
    if (slots_.empty()) slots_.reserve(16);
    T* object = new (slots_.get_allocator().allocate_bytes(sizeof(T), alignof(T))) T{};
    object->index = static_cast<std::uint32_t>(slots_.size());
    slots_.push_back(object);
    return *object;
  }
  void destroy(T& object) {
    invariant(object.life != Pooled::Life::free, "an object goes back to its pool once");
    object.life = Pooled::Life::free;
    (free_count_++ == 0 ? first_free_ : last_free_->next_free) = &object;
    last_free_ = &object;
  }

  [[nodiscard]] T* find(std::uint32_t index) const {
    return index < slots_.size() && slots_[index]->live() ? slots_[index] : nullptr;
  }
  [[nodiscard]] std::size_t size() const { return slots_.size() - free_count_; }
  // `visit` may create and destroy.
  template <typename Visit>
  void for_each(Visit visit) {
    for (std::uint32_t index = 0; index < slots_.size(); ++index) {
      if (T* object = find(index)) visit(*object);
    }
  }

 private:
  T& recycle() {
    const Pooled old = *first_free_;
    ASAN_UNPOISON_MEMORY_REGION(slots_[old.index], sizeof(T));
    T* object = new (slots_[old.index]) T{};
    first_free_ = old.next_free;
    --free_count_;
    object->index = old.index;
    object->generation = old.generation + 1;
    return *object;
  }

  std::pmr::vector<T*> slots_;
  Pooled* first_free_ = nullptr;
  Pooled* last_free_ = nullptr;
  std::size_t free_count_ = 0;
};

}  // namespace verbstorm::fabric
