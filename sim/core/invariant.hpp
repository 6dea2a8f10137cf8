#pragma once

#include <source_location>
#include <string_view>

namespace verbstorm {

// How the line that invariant() writes to standard error begins.
inline constexpr std::string_view broken_invariant_prefix = "verbstorm: a fault in the bench itself: ";
// For a process whose supervisor does not read its standard error.
inline void (*on_broken_invariant)() = nullptr;

[[noreturn, gnu::cold]] void end_on_broken_invariant(const char* rule, std::source_location place);

// For what the bench keeps true whatever the code under test does. Unlike a failed assert(), a broken one is
// never that code's finding: the process ends, and the run counts as one that could not be judged.
inline void invariant(bool holds, const char* rule,
                      std::source_location place = std::source_location::current()) {
  if (!holds) [[unlikely]]
    end_on_broken_invariant(rule, place);
}

}  // namespace verbstorm
