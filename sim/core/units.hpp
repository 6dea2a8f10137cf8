#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sim/core/types.hpp"

// Values as people write them. A parser throws BadInput, with the likely fix, and what a formatter
// returns parses back to the same value.
namespace verbstorm {

Duration parse_duration(std::string_view text);   // "1.5s", "1500 ms"; only 0 may go without a unit.
std::uint64_t parse_size(std::string_view text);  // "4096", "4k", "4 KiB"
std::int64_t parse_integer(std::string_view text, std::int64_t lowest, std::int64_t highest);
bool parse_switch(std::string_view text);  // true, false, on, off, yes, no
int parse_errno(std::string_view text);    // "ENOMEM" in any letter case; the result is positive.

std::string format_duration(Duration duration);
std::string format_size(std::uint64_t bytes);
std::string errno_name(int error);  // Of either sign.

std::string_view trim(std::string_view text);
bool equal_ignoring_case(std::string_view left, std::string_view right);
// The candidate that `word` is most likely a misspelling of.
std::optional<std::string_view> closest(std::string_view word, std::span<const std::string_view> candidates);

}  // namespace verbstorm
