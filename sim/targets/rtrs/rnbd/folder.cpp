#include "sim/targets/rtrs/rnbd/folder.hpp"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "sim/targets/rtrs/referee/data.hpp"

namespace verbstorm::scenario::rnbd {

std::uint64_t size_of_file(int file) {
  return file == small_file ? 8 * sector_size + 100 : std::uint64_t{1} << 30;
}

Entry look_up(std::string_view name) {
  using enum Entry::Kind;
  const std::string plain = std::filesystem::path(name).lexically_normal();
  if (plain == "escape" || plain.starts_with("..") || plain.starts_with('/')) return {outside};
  if (plain == "small" || plain == "alias") return {file, small_file};
  if (plain == "folder" || plain == ".") return {folder};
  if (plain == "pipe") return {pipe};
  const bool is_disk =
      plain.size() == 5 && plain.starts_with("disk") && plain[4] >= '0' && plain[4] < '0' + small_file;
  return is_disk ? Entry{file, plain[4] - '0'} : Entry{};
}

void fill_sectors(std::span<std::byte> bytes, std::uint64_t first_sector, Content content) {
  if (content == 0) return static_cast<void>(std::ranges::fill(bytes, std::byte{}));
  for (std::uint64_t sector = first_sector; bytes.size() >= sector_size; bytes = bytes.subspan(sector_size)) {
    fill_pattern(bytes.subspan(sizeof content, sector_size - sizeof content), sector++, content);
    std::memcpy(bytes.data(), &content, sizeof content);
  }
}

Content content_of(std::span<const std::byte> sector_bytes, std::uint64_t sector) {
  static constexpr std::byte zeros[sector_size]{};
  Content content = 0;
  std::memcpy(&content, sector_bytes.data(), sizeof content);
  const bool whole =
      content == 0
          ? std::memcmp(sector_bytes.data(), zeros, sector_size) == 0
          : has_pattern(sector_bytes.subspan(sizeof content, sector_size - sizeof content), sector, content);
  return whole ? content : garbage;
}

}  // namespace verbstorm::scenario::rnbd
