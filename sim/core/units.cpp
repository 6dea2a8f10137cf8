#include "sim/core/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <limits>
#include <vector>

#include "sim/core/failure.hpp"

namespace verbstorm {
namespace {

__extension__ using Wide = unsigned __int128;

struct Unit {
  std::string_view name;
  std::uint64_t scale;
};

constexpr std::uint64_t second = 1'000'000'000;
// Each table begins with the spellings that are printed, largest first.
constexpr std::size_t printed_units = 4;
constexpr Unit time_units[] = {
    {"s", second},           {"ms", 1'000'000},        {"us", 1000},         {"ns", 1},
    {"\xc2\xb5s", 1000},     {"sec", second},          {"second", second},   {"seconds", second},
    {"msec", 1'000'000},     {"usec", 1000},           {"m", 60 * second},   {"min", 60 * second},
    {"minute", 60 * second}, {"minutes", 60 * second}, {"h", 3600 * second}, {"hour", 3600 * second},
    {"hours", 3600 * second}};
constexpr Unit size_units[] = {{"GiB", 1U << 30},  {"MiB", 1U << 20},  {"KiB", 1U << 10},  {"", 1},
                               {"B", 1},           {"bytes", 1},       {"k", 1U << 10},    {"kB", 1U << 10},
                               {"Ki", 1U << 10},   {"M", 1U << 20},    {"MB", 1U << 20},   {"Mi", 1U << 20},
                               {"G", 1U << 30},    {"GB", 1U << 30},   {"Gi", 1U << 30},   {"T", 1ULL << 40},
                               {"TB", 1ULL << 40}, {"Ti", 1ULL << 40}, {"TiB", 1ULL << 40}};

char lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

// digits / divisor, kept exact: a double would turn 0.3s into 299999999 ns.
struct Quantity {
  Wide digits = 0;
  Wide divisor = 1;
  std::string_view unit;
};

std::optional<Quantity> split_quantity(std::string_view text) {
  constexpr std::size_t most_digits = 24;  // Times the largest unit, this still fits.
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  if (number.empty() || number == "." || std::ranges::count(number, '.') > 1) return std::nullopt;
  if (number.size() > most_digits) throw BadInput(fmt::format("'{}' has too many digits", text));
  if (const std::size_t comma = number.size(); text.substr(comma).starts_with(',')) {
    throw BadInput(
        fmt::format("'{}' has a comma; write fractions with a point, and thousands with nothing", text));
  }
  Quantity quantity{.unit = trim(text.substr(number.size()))};
  bool fraction = false;
  for (const char digit : number) {
    if (digit == '.') {
      fraction = true;
      continue;
    }
    quantity.digits = quantity.digits * 10 + static_cast<unsigned>(digit - '0');
    if (fraction) quantity.divisor *= 10;
  }
  return quantity;
}

const Unit* find_unit(std::span<const Unit> units, std::string_view name) {
  const auto found =
      std::ranges::find_if(units, [&](const Unit& unit) { return equal_ignoring_case(unit.name, name); });
  return found != units.end() ? &*found : nullptr;
}

std::uint64_t scaled(std::string_view text, const Quantity& quantity, const Unit& unit, std::uint64_t highest,
                     std::string_view smallest) {
  const Wide product = quantity.digits * unit.scale;
  if (product % quantity.divisor != 0) {
    throw BadInput(fmt::format("'{}' is not a whole number of {}", text, smallest));
  }
  if (product / quantity.divisor > highest) throw BadInput(fmt::format("'{}' is too large", text));
  return static_cast<std::uint64_t>(product / quantity.divisor);
}

std::string in_largest_unit(std::uint64_t value, std::span<const Unit> units) {
  const auto unit = std::ranges::find_if(units.first(printed_units),
                                         [&](const Unit& each) { return value % each.scale == 0; });
  return fmt::format("{}{}", value / unit->scale, unit->name);
}

constexpr int highest_errno = EHWPOISON;

// Edits, a swap of neighbours counting as one.
std::size_t distance(std::string_view left, std::string_view right) {
  std::vector<std::size_t> older(right.size() + 1), old(right.size() + 1), row(right.size() + 1);
  for (std::size_t j = 0; j <= right.size(); ++j) row[j] = j;
  for (std::size_t i = 1; i <= left.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= right.size(); ++j) {
      const bool same = lower(left[i - 1]) == lower(right[j - 1]);
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (same ? 0 : 1)});
      if (i > 1 && j > 1 && lower(left[i - 1]) == lower(right[j - 2]) &&
          lower(left[i - 2]) == lower(right[j - 1])) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

// Words of a name may be left out: "ibv_cq" is part of "ibv_create_cq".
bool part_of(std::string_view part, std::string_view whole) {
  const auto same = [](char left, char right) { return lower(left) == lower(right); };
  if (part.size() < 3) return false;
  while (!part.empty()) {
    const std::string_view word = part.substr(0, part.find_first_of("-_", 1));
    const auto found = std::ranges::search(whole, word, same);
    if (found.empty()) return false;
    whole = {found.end(), whole.end()};
    part.remove_prefix(word.size());
  }
  return true;
}

}  // namespace

Duration parse_duration(std::string_view text) {
  text = trim(text);
  if (text.starts_with('-')) throw BadInput(fmt::format("'{}': a duration cannot be negative", text));
  const auto quantity = split_quantity(text);
  if (!quantity) throw BadInput(fmt::format("'{}' is not a duration; write it like 1.5s or 200ms", text));
  if (quantity->unit.empty()) {
    if (quantity->digits == 0) return {};
    throw BadInput(fmt::format("'{0}' has no unit; did you mean {0}s or {0}ms?", text));
  }
  const Unit* unit = find_unit(time_units, quantity->unit);
  if (unit == nullptr) {
    throw BadInput(fmt::format("'{}' has an unknown unit; use ns, us, ms, s, min or h", text));
  }
  // A year, so that sums of durations cannot overflow.
  constexpr std::uint64_t longest = second * 3600 * 24 * 366;
  return Duration(scaled(text, *quantity, *unit, longest, "nanoseconds"));
}

std::uint64_t parse_size(std::string_view text) {
  text = trim(text);
  if (text.starts_with('-')) throw BadInput(fmt::format("'{}': a size cannot be negative", text));
  const auto quantity = split_quantity(text);
  if (!quantity) throw BadInput(fmt::format("'{}' is not a size; write it like 4096, 4k or 1 MiB", text));
  const Unit* unit = find_unit(size_units, quantity->unit);
  if (unit == nullptr) throw BadInput(fmt::format("'{}' has an unknown unit; use k, M, G or T", text));
  return scaled(text, *quantity, *unit, std::numeric_limits<std::uint64_t>::max(), "bytes");
}

std::int64_t parse_integer(std::string_view text, std::int64_t lowest, std::int64_t highest) {
  text = trim(text);
  std::string_view digits = text;
  int base = 10;
  if (digits.starts_with("0x") || digits.starts_with("0X")) {
    digits.remove_prefix(2);
    base = 16;
  } else if (digits.starts_with('+')) {
    digits.remove_prefix(1);
  }
  std::int64_t value = 0;
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value, base);
  const bool stray_sign = digits.size() != text.size() && digits.starts_with('-');
  if (error == std::errc::invalid_argument || stop != end || stray_sign) {
    throw BadInput(
        fmt::format("'{}' is not a whole number{}", text, text.ends_with('%') ? "; leave out the %" : ""));
  }
  if (error != std::errc{} || value < lowest || value > highest) {
    throw BadInput(fmt::format("{} is out of range; use {} to {}", text, lowest, highest));
  }
  return value;
}

bool parse_switch(std::string_view text) {
  text = trim(text);
  const auto is = [&](std::string_view word) { return equal_ignoring_case(text, word); };
  if (is("true") || is("on") || is("yes")) return true;
  if (is("false") || is("off") || is("no")) return false;
  throw BadInput(fmt::format("'{}' is neither true nor false; use true, false, on, off, yes or no", text));
}

int parse_errno(std::string_view text) {
  text = trim(text);
  const std::string_view word = text.substr(text.starts_with('-') ? 1 : 0);
  if (equal_ignoring_case(word, "ENOTSUP")) return ENOTSUP;
  if (equal_ignoring_case(word, "EWOULDBLOCK")) return EWOULDBLOCK;
  std::vector<std::string_view> names;
  for (int error = 1; error <= highest_errno; ++error) {
    const char* known = ::strerrorname_np(error);
    if (known == nullptr) continue;
    if (equal_ignoring_case(word, known)) return error;
    names.emplace_back(known);
  }
  int number = 0;
  const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  constexpr int kernel_limit = 4095;
  if (error == std::errc{} && stop == word.data() + word.size() && number > 0 && number <= kernel_limit) {
    return number;
  }
  if (const auto likely = closest(word, names)) {
    throw BadInput(fmt::format("'{}' is not an errno name; did you mean {}?", text, *likely));
  }
  throw BadInput(fmt::format("'{}' is not an errno name such as ENOMEM", text));
}

std::string format_duration(Duration duration) {
  const auto count = static_cast<std::uint64_t>(duration.count());
  if (duration < Duration::zero()) return "-" + in_largest_unit(-count, time_units);
  return in_largest_unit(count, time_units);
}

std::string format_size(std::uint64_t bytes) {
  return bytes == 0 ? "0" : in_largest_unit(bytes, size_units);
}

std::string errno_name(int error) {
  const std::int64_t number = std::abs(std::int64_t{error});
  const char* known = number > 0 && number <= highest_errno ? ::strerrorname_np(std::abs(error)) : nullptr;
  return known != nullptr ? known : std::to_string(number);
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

bool equal_ignoring_case(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, {}, lower, lower);
}

std::optional<std::string_view> closest(std::string_view word, std::span<const std::string_view> candidates) {
  constexpr std::size_t longest_word = 100;
  if (word.empty() || word.size() > longest_word) return std::nullopt;
  const std::size_t allowed = std::max<std::size_t>(1, (word.size() + 1) / 3);
  std::optional<std::string_view> best;
  std::size_t best_distance = std::numeric_limits<std::size_t>::max();
  for (const std::string_view candidate : candidates) {
    const std::size_t edits = distance(word, candidate);
    const bool plausible = edits <= allowed || part_of(word, candidate) || part_of(candidate, word);
    if (plausible && edits < best_distance) {
      best = candidate;
      best_distance = edits;
    }
  }
  return best;
}

}  // namespace verbstorm
