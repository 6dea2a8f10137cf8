#include "sim/sched/strategy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/core/failure.hpp"
#include "sim/core/random.hpp"

namespace verbstorm::sched {
namespace {

class PlainOrder final : public Strategy {
  std::size_t pick(const Position& /*point*/, std::span<const Candidate> /*candidates*/) override {
    return 0;
  }
};

}  // namespace

std::unique_ptr<Strategy> plain_order() {
  return std::make_unique<PlainOrder>();
}

std::unique_ptr<Strategy> make_strategy(std::string_view name, std::uint64_t seed) {
  if (name == "portfolio") {
    static constexpr std::string_view members[] = {"random", "pct", "pos"};
    name = members[mix(seed, 'p') % std::size(members)];
  }
  seed = mix(seed, 's');  // The fabric draws its latencies from the same seed.
  if (name == "random") return random_walk(seed);
  if (name == "pct") return pct(seed);
  if (name == "pos") return partial_order_sampling(seed);
  if (name == "plain") return plain_order();
  throw BadInput(
      fmt::format("unknown strategy \"{}\"; use one of {}", name, fmt::join(strategy_names, ", ")));
}

}  // namespace verbstorm::sched
