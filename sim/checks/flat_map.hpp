#pragma once

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

namespace verbstorm::checks {

// Open addressing from non-zero keys to pointers, for the look-ups on the data path: std::unordered_map
// costs a division and a node each, and Debian 12's Boost has no flat table.
template <typename Pointer>
class FlatMap {
 public:
  // Null if absent.
  [[nodiscard]] const Pointer& find(std::uint64_t key) const { return slots_[position(key)].value; }

  void set(std::uint64_t key, Pointer value) {
    if (used_ * 2 >= slots_.size()) grow();
    Slot& slot = slots_[position(key)];
    if (slot.key == 0) ++used_;
    slot = {key, std::move(value)};
  }

  void erase(std::uint64_t key) {
    std::size_t hole = position(key);
    if (slots_[hole].key == 0) return;
    // Pull back each later entry whose search would otherwise stop at the hole.
    for (std::size_t at = (hole + 1) & mask_; slots_[at].key != 0; at = (at + 1) & mask_) {
      if (((at - home(slots_[at].key)) & mask_) >= ((at - hole) & mask_)) {
        slots_[hole] = std::move(slots_[at]);
        hole = at;
      }
    }
    slots_[hole] = {};
    --used_;
  }

 private:
  struct Slot {
    std::uint64_t key = 0;
    Pointer value{};
  };

  [[nodiscard]] std::size_t home(std::uint64_t key) const { return key * 0x9e3779b97f4a7c15U >> shift_; }

  [[nodiscard]] std::size_t position(std::uint64_t key) const {
    std::size_t at = home(key);
    while (slots_[at].key != key && slots_[at].key != 0) at = (at + 1) & mask_;
    return at;
  }

  void grow() {
    std::vector<Slot> old(slots_.size() * 4);
    old.swap(slots_);
    mask_ = slots_.size() - 1;
    shift_ = std::countl_zero(mask_);
    for (Slot& slot : old) {
      if (slot.key != 0) slots_[position(slot.key)] = std::move(slot);
    }
  }

  std::size_t mask_ = 63;
  int shift_ = std::countl_zero(mask_);
  std::size_t used_ = 0;
  std::vector<Slot> slots_ = std::vector<Slot>(mask_ + 1);
};

}  // namespace verbstorm::checks
