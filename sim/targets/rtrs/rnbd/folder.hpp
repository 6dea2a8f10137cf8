#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "sim/targets/rtrs/scenario.hpp"

// What each RNBD server exports, and what a sector can hold.
namespace verbstorm::scenario::rnbd {

inline constexpr std::uint64_t sector_size = 512;

// Files 0 to 7 are the clients' own, "disk0" to "disk7". The last is "small", and also "alias".
inline constexpr int small_file = max_paths;
inline constexpr int file_count = small_file + 1;
std::uint64_t size_of_file(int file);  // The small one ends inside a sector.

inline std::uint64_t capacity_of(int file) {
  return (size_of_file(file) + sector_size - 1) / sector_size * sector_size;
}

struct Entry {
  enum class Kind : std::uint8_t { missing, file, folder, pipe, outside };
  Kind kind = Kind::missing;
  int file = 0;
};
// As the kernel would resolve it. "folder" is one, "pipe" is a FIFO, and "escape" is a link that leads out.
Entry look_up(std::string_view name);

// Each write has a number, from which its bytes follow. Content 0 is zeros, as each file begins.
using Content = std::uint64_t;
inline constexpr Content garbage = UINT64_MAX;
void fill_sectors(std::span<std::byte> bytes, std::uint64_t first_sector, Content content);
Content content_of(std::span<const std::byte> sector_bytes, std::uint64_t sector);

}  // namespace verbstorm::scenario::rnbd
