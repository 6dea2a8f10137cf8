#pragma once

#include <string>
#include <string_view>

#include "sim/core/result.hpp"

namespace verbstorm::fuzz {

// What is known of an error from a run that kept no trace.
struct Symptom {
  std::string kind;
  std::string message;
  std::uint64_t site = 0;

  static Symptom of(const Finding& finding) { return {finding.kind, finding.message, finding.site}; }

  // Equal for errors that are taken to be one bug: of one kind, and at one place or else in the same words.
  [[nodiscard]] std::string identity() const;
};

// The message without its numbers, which differ between failures of one cause.
std::string gist(std::string_view message);

}  // namespace verbstorm::fuzz
