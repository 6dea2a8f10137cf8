#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace verbstorm::fuzz {

// One share of a campaign: the runs whose number, counted from 0, leaves `index` when divided by `count`.
struct Shard {
  std::uint64_t index = 0;
  std::uint64_t count = 1;

  [[nodiscard]] std::uint64_t run(std::uint64_t own) const { return own * count + index; }
  [[nodiscard]] std::uint64_t share_of(std::uint64_t runs) const {
    return runs / count + (index < runs % count ? 1 : 0);
  }
  auto operator<=>(const Shard&) const = default;
};

// "2/8". Throws BadInput.
Shard parse_shard(std::string_view text);

// This process's rank under mpirun or Slurm, if it is one of several.
std::optional<Shard> shard_from_launcher();

}  // namespace verbstorm::fuzz
