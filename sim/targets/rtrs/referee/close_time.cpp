#include <fmt/core.h>

#include "sim/targets/rtrs/referee/waits.hpp"

namespace verbstorm::scenario {

void check_close_time(std::string_view what, Duration took, Duration bound, const Report& report) {
  if (took <= bound) return;
  report("slow-close", fmt::format("{} took {}, and {} is enough", what, rounded(took), rounded(bound)));
}

}  // namespace verbstorm::scenario
