#include "sim/core/invariant.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "sim/core/failure.hpp"

namespace verbstorm {

void end_on_broken_invariant(const char* rule, std::source_location place) {
  fmt::print(stderr, "{}it is not true that {} ({}:{})\n", broken_invariant_prefix, rule, place.file_name(),
             place.line());
  if (on_broken_invariant != nullptr) on_broken_invariant();
  std::_Exit(static_cast<int>(ExitStatus::rig_broke));
}

}  // namespace verbstorm
