#include "fuzz/symptom.hpp"

#include <fmt/core.h>

namespace verbstorm::fuzz {

std::string Symptom::identity() const {
  return site != 0 ? fmt::format("{} at {:#x}", kind, site) : fmt::format("{}: {}", kind, gist(message));
}

std::string gist(std::string_view message) {
  std::string text;
  for (const char c : message) {
    const bool numeric = (c >= '0' && c <= '9') || (c == '.' && text.ends_with('N'));
    if (!numeric || !text.ends_with('N')) text += numeric ? 'N' : c;
  }
  return text;
}

}  // namespace verbstorm::fuzz
