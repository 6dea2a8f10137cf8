#include "fuzz/search/shard.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "sim/core/failure.hpp"
#include "sim/core/units.hpp"

namespace verbstorm::fuzz {
namespace {

constexpr std::int64_t most_shards = 1'000'000;

std::optional<std::uint64_t> variable(const char* name) {
  const char* text = std::getenv(name);
  if (text == nullptr || *text == '\0') return std::nullopt;
  try {
    return parse_integer(text, 0, INT32_MAX);
  } catch (const BadInput& error) {
    throw BadInput(fmt::format("{} in the environment: {}", name, error.what()));
  }
}

Shard rank_among_tasks() {
  // mpirun comes first: inside a Slurm job, Slurm's own variables describe the job and not the rank.
  static constexpr std::pair<const char*, const char*> launchers[] = {
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"PMI_RANK", "PMI_SIZE"},
      {"SLURM_PROCID", "SLURM_NTASKS"}};
  for (const auto& [rank_name, size_name] : launchers) {
    const auto rank = variable(rank_name);
    const auto size = variable(size_name);
    if (rank && size) return parse_shard(fmt::format("{}/{}", *rank, *size));
  }
  return {};
}

Shard place_in_job_array() {
  const auto id = variable("SLURM_ARRAY_TASK_ID");
  const auto count = variable("SLURM_ARRAY_TASK_COUNT");
  if (!id || !count) return {};
  const std::uint64_t step = std::max<std::uint64_t>(variable("SLURM_ARRAY_TASK_STEP").value_or(1), 1);
  const std::uint64_t index = (*id - variable("SLURM_ARRAY_TASK_MIN").value_or(0)) / step;
  if (index >= *count) throw BadInput("the job array has gaps; number it evenly, or give --shard I/N");
  return {index, *count};
}

}  // namespace

Shard parse_shard(std::string_view text) {
  const std::size_t slash = text.find('/');
  if (slash == std::string_view::npos) throw BadInput(fmt::format("\"{}\" is not a shard such as 0/4", text));
  const Shard shard{static_cast<std::uint64_t>(parse_integer(text.substr(0, slash), 0, most_shards)),
                    static_cast<std::uint64_t>(parse_integer(text.substr(slash + 1), 1, most_shards))};
  if (shard.index >= shard.count) {
    throw BadInput(fmt::format("there is no shard {}: they count from 0/{} to {}/{}", text, shard.count,
                               shard.count - 1, shard.count));
  }
  return shard;
}

std::optional<Shard> shard_from_launcher() {
  const Shard job = place_in_job_array();
  const Shard rank = rank_among_tasks();
  const Shard shard{job.index * rank.count + rank.index, job.count * rank.count};
  return shard.count > 1 ? std::optional(shard) : std::nullopt;
}

}  // namespace verbstorm::fuzz
