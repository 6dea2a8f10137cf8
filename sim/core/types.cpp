#include "sim/core/types.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "sim/core/failure.hpp"
#include "sim/core/units.hpp"

namespace verbstorm {

Backend parse_backend(std::string_view word) {
  const auto* found =
      std::ranges::find_if(backend_names, [&](auto each) { return equal_ignoring_case(each, word); });
  if (found == std::end(backend_names))
    throw BadInput(fmt::format("\"{}\" is not one of sim, rxe, siw", word));
  return static_cast<Backend>(found - std::begin(backend_names));
}

std::string_view name(Side side) {
  static constexpr std::array<std::string_view, 3> names{"", "client", "server"};
  return names.at(static_cast<std::size_t>(side));
}

std::string_view name(ObjectKind kind) {
  static constexpr std::array<std::string_view, 18> names{
      "",   "context", "pd", "mr",    "mw",    "cq",        "comp_channel", "qp", "srq",
      "ah", "channel", "id", "event", "mutex", "condition", "atomic",       "fd", "task"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string to_string(ObjectRef object) {
  return object ? fmt::format("{}#{}", name(object.kind), object.number) : std::string();
}

}  // namespace verbstorm
