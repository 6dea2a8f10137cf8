#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// Little-endian fields at any alignment. The caller has checked the span's length.
namespace rtrs::wire {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

// T is an integer or an enumeration.
template <typename T>
constexpr T load(Bytes bytes, std::size_t offset) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < sizeof(T); ++i)
    value |= std::to_integer<std::uint64_t>(bytes[offset + i]) << (8 * i);
  return static_cast<T>(value);
}

template <typename T>
constexpr void store(MutableBytes bytes, std::size_t offset, T value) {
  for (std::size_t i = 0; i < sizeof(T); ++i)
    bytes[offset + i] = static_cast<std::byte>(static_cast<std::uint64_t>(value) >> (8 * i));
}

}  // namespace rtrs::wire
