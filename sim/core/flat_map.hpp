#pragma once

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

namespace verbstorm {

// Open addressing from non-zero keys to values, for the look-ups on the data path: std::unordered_map
// costs a division and a node each, and Debian 12's Boost has no flat table.
template <typename Value, template <typename> class Allocator = std::allocator>
class FlatMap {
 public:
  // Value{} if absent.
  [[nodiscard]] const Value& find(std::uint64_t key) const { return entries_[position(key)].value; }

  void set(std::uint64_t key, Value value) {
    if (used_ * 2 >= entries_.size()) grow();
    Entry& entry = entries_[position(key)];
    if (entry.key == 0) ++used_;
    entry = {key, std::move(value)};
  }

  void erase(std::uint64_t key) {
    std::size_t hole = position(key);
    if (entries_[hole].key == 0) return;
    // Pull back each later entry whose search would otherwise stop at the hole.
    for (std::size_t at = (hole + 1) & mask_; entries_[at].key != 0; at = (at + 1) & mask_) {
      if (((at - home(entries_[at].key)) & mask_) >= ((at - hole) & mask_)) {
        entries_[hole] = std::move(entries_[at]);
        hole = at;
      }
    }
    entries_[hole] = {};
    --used_;
  }

  [[nodiscard]] std::size_t size() const { return used_; }
  void for_each(auto take) const {
    for (const Entry& entry : entries_) {
      if (entry.key != 0) take(entry.value);
    }
  }

 private:
  struct Entry {
    std::uint64_t key = 0;
    Value value{};
  };
  using Entries = std::vector<Entry, Allocator<Entry>>;

  [[nodiscard]] std::size_t home(std::uint64_t key) const { return key * 0x9e3779b97f4a7c15U >> shift_; }

  [[nodiscard]] std::size_t position(std::uint64_t key) const {
    std::size_t at = home(key);
    while (entries_[at].key != key && entries_[at].key != 0) at = (at + 1) & mask_;
    return at;
  }

  void grow() {
    Entries old(entries_.size() * 4);
    old.swap(entries_);
    mask_ = entries_.size() - 1;
    shift_ = std::countl_zero(mask_);
    for (Entry& entry : old) {
      if (entry.key != 0) entries_[position(entry.key)] = std::move(entry);
    }
  }

  std::size_t mask_ = 63;
  int shift_ = std::countl_zero(mask_);
  std::size_t used_ = 0;
  Entries entries_ = Entries(mask_ + 1);
};

}  // namespace verbstorm
