#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "sim/fabric/verbs/verbs.hpp"

namespace verbstorm::fabric {

// The memory behind a scatter list, read or written from front to back.
class Buffer {
 public:
  Buffer() {}  // NOLINT(modernize-use-equals-default): the pieces are left unset, for speed.
  Buffer(void* memory, std::size_t size, AddressSpace* space = nullptr) : space_(space) {
    add(static_cast<std::byte*>(memory), size);
  }

  // False if a key does not open its entry.
  bool open(World& world, const Pd& pd, std::span<const ibv_sge> sges, unsigned access) {
    space_ = pd.owner->space;
    for (const ibv_sge& sge : sges) {
      if (sge.length == 0) continue;
      std::byte* memory = local_memory(world, pd, sge, access);
      if (memory == nullptr) return false;
      add(memory, sge.length);
    }
    return true;
  }
  void add(std::byte* memory, std::size_t size) {
    if (size != 0) pieces_[count_++] = {memory, size};
  }

  // Copies until either runs out, and moves on past what it has written.
  void write(const Buffer& source) {
    for (Piece from : std::span(source.pieces_, source.count_)) {
      while (from.size != 0 && first_ < count_) {
        Piece& into = pieces_[first_];
        const std::size_t size = std::min(from.size, into.size);
        copy(into.memory, from.memory, source.space_, size);
        from = {from.memory + size, from.size - size};
        into = {into.memory + size, into.size - size};
        if (into.size == 0) ++first_;
      }
    }
  }

 private:
  void copy(std::byte* into, const std::byte* from, AddressSpace* source, std::size_t size) const {
    if (source == nullptr && space_ == nullptr) return void(std::memmove(into, from, size));
    if (source == nullptr) return space_->store(into, {from, size});
    if (space_ == nullptr) return source->fetch(from, {into, size});
    std::vector<std::byte> between(size);
    source->fetch(from, between);
    space_->store(into, between);
  }

  struct Piece {
    std::byte* memory;
    std::size_t size;
  };
  static constexpr std::size_t max_pieces = 32;  // No profile allows more SGEs.

  AddressSpace* space_ = nullptr;
  Piece pieces_[max_pieces];
  std::size_t count_ = 0;
  std::size_t first_ = 0;
};

}  // namespace verbstorm::fabric
