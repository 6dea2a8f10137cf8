#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

// Little-endian fields at any alignment. The caller has checked the span's length.
namespace rtrs::wire {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

template <std::unsigned_integral T>
constexpr T load(Bytes bytes, std::size_t offset) {
  T value = 0;
  for (std::size_t i = 0; i < sizeof(T); ++i) {
    value = static_cast<T>(value | std::to_integer<T>(bytes[offset + i]) << (8 * i));
  }
  return value;
}

template <std::unsigned_integral T>
constexpr void store(MutableBytes bytes, std::size_t offset, T value) {
  for (std::size_t i = 0; i < sizeof(T); ++i) bytes[offset + i] = static_cast<std::byte>(value >> (8 * i));
}

}  // namespace rtrs::wire
