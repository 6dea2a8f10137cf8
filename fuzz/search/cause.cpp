#include "fuzz/search/cause.hpp"

#include <fmt/core.h>

#include "sim/report/phrases.hpp"

namespace verbstorm::fuzz {

std::string cause_of(const Finding& error) {
  std::string text = report::source_of(error);
  if (text.empty()) {
    for (const char c : error.message) {
      const bool numeric = (c >= '0' && c <= '9') || (c == '.' && text.ends_with('N'));
      if (!numeric || !text.ends_with('N')) text += numeric ? 'N' : c;
    }
  }
  return fmt::format("{}: {}", error.kind, text);
}

std::string identity_of(const RunResult& failed) {
  const Finding& error = *first_error(failed);
  return error.site != 0 ? fmt::format("{} at {:#x}", error.kind, error.site) : cause_of(error);
}

}  // namespace verbstorm::fuzz
