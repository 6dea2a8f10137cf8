#include <rtrs/common.hpp>

#include <system_error>

namespace rtrs {

std::string Error::message() const {
  const std::string cause = std::generic_category().message(code);
  return *what == '\0' ? cause : std::string(what) + ": " + cause;
}

std::string_view name(PathState state) {
  constexpr std::string_view names[] = {"CONNECTING", "CONNECTING_ERR", "CONNECTED", "RECONNECTING",
                                        "CLOSING",    "CLOSED",         "DEAD"};
  return names[static_cast<std::size_t>(state)];
}

}  // namespace rtrs
