#include "fuzz/search/coverage.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace verbstorm::fuzz {
namespace {

std::string fraction(const std::string& category, const Coverage::mapped_type& counts) {
  const auto reached = std::ranges::count_if(counts, [](const auto& entry) { return entry.second > 0; });
  return fmt::format("{}s {} of {}", category, reached, counts.size());
}

}  // namespace

std::string coverage_summary(const Coverage& coverage) {
  std::vector<std::string> parts;
  for (const char* category : {"fault", "state", "transition"}) {
    if (const auto found = coverage.find(category); found != coverage.end())
      parts.push_back(fraction(category, found->second));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string coverage_report(const Coverage& coverage) {
  std::string text;
  for (const auto& [category, counts] : coverage) {
    text += fmt::format("{}{}\n", text.empty() ? "" : "\n", fraction(category, counts));
    for (const auto& [what, count] : counts) {
      if (count == 0) text += fmt::format("{:>12}  {}\n", "never", what);
    }
    for (const auto& [what, count] : counts) {
      if (count > 0) text += fmt::format("{:>12}  {}\n", count, what);
    }
  }
  return text;
}

}  // namespace verbstorm::fuzz
