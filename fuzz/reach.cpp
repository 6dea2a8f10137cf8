#include "fuzz/reach.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "fuzz/draw_fault.hpp"
#include "sim/interpose/describe.hpp"
#include "sim/scenario/referee/transitions.hpp"

namespace verbstorm::fuzz {
namespace {

// "client CONNECTED>CLOSING" enters "client CLOSING".
std::string state_entered(const std::string& transition) {
  return transition.substr(0, transition.find(' ') + 1) + transition.substr(transition.find('>') + 1);
}

std::string fraction(const std::string& category, const Coverage::mapped_type& counts) {
  const auto reached = std::ranges::count_if(counts, [](const auto& entry) { return entry.second > 0; });
  return fmt::format("{}s {} of {}", category, reached, counts.size());
}

}  // namespace

void add_unreached(Coverage& coverage) {
  if (coverage.empty()) return;  // Real devices keep none.
  for (const faults::Fault& fault : drawable_faults()) {
    coverage["fault"].try_emplace(std::string(interpose::CoverageName(fault).text()));
  }
  for (const scenario::LegalTransition& transition : scenario::legal_transitions()) {
    coverage["transition"].try_emplace(std::string(transition.text));
  }
  coverage.erase("state");
  for (const auto& [transition, count] : coverage["transition"])
    coverage["state"][state_entered(transition)] += count;
}

std::string reach_summary(const Coverage& coverage) {
  std::vector<std::string> parts;
  for (const char* category : {"fault", "state", "transition"}) {
    if (const auto found = coverage.find(category); found != coverage.end())
      parts.push_back(fraction(category, found->second));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string reach_report(const Coverage& coverage) {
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
