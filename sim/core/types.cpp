#include "sim/core/types.hpp"

#include <fmt/core.h>

#include <array>

namespace verbstorm {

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
