#include "sim/report/text.hpp"

#include <fmt/core.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>

namespace verbstorm::report {
namespace {

bool continues(char byte) {
  return U8_IS_TRAIL(byte);
}

// Terminals obey the controls, XML forbids the non-characters, and the rest reorder or break the line.
bool is_safe(UChar32 code) {
  return code >= 0x20 && (code < 0x7f || code > 0x9f) && (code < 0x2028 || code > 0x202e) &&
         (code < 0x2066 || code > 0x2069) && code != 0xfffe && code != 0xffff;
}

// The length of the first character, or 0 if it is malformed or unsafe.
std::size_t safe_length(std::string_view text) {
  std::size_t length = 0;
  UChar32 code = 0;
  U8_NEXT(reinterpret_cast<const std::uint8_t*>(text.data()), length, text.size(), code);
  return is_safe(code) ? length : 0;
}

// How many bytes the first `columns` characters take.
std::size_t bytes_of(std::string_view text, std::size_t columns) {
  std::size_t at = 0;
  while (at < text.size() && (continues(text[at]) || columns-- > 0)) ++at;
  return at;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  safe.reserve(text.size());
  while (!text.empty()) {
    const std::size_t length = safe_length(text);
    const char first = text.front();
    if (length > 0) {
      safe += text.substr(0, length);
    } else if (first == '\n' || first == '\r' || first == '\t') {
      safe += first == '\n' ? "\\n" : first == '\r' ? "\\r" : "\\t";
    } else {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(first));
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return safe;
}

std::string markup(std::string_view text) {
  std::string escaped;
  for (const char byte : printable(text)) {
    switch (byte) {
      case '&':
        escaped += "&amp;";
        break;
      case '<':
        escaped += "&lt;";
        break;
      case '>':
        escaped += "&gt;";
        break;
      case '"':
        escaped += "&quot;";
        break;
      case '\'':
        escaped += "&#39;";
        break;
      default:
        escaped += byte;
    }
  }
  return escaped;
}

std::string markup_lines(std::string_view text) {
  std::string escaped;
  for (const std::string_view line : lines_of(text)) escaped += markup(line) + '\n';
  return escaped;
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

std::size_t width(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, continues));
}

std::string clip(std::string_view text, std::size_t columns) {
  if (width(text) <= columns) return std::string(text);
  const std::size_t dots = std::min<std::size_t>(columns, 3);
  return std::string(text.substr(0, bytes_of(text, columns - dots))).append(dots, '.');
}

std::string clip_heading(std::string_view text, std::size_t columns) {
  constexpr auto none = std::string_view::npos;
  if (width(text) <= columns) return std::string(text);
  std::string numbers;
  const std::size_t space = text.find_last_not_of("#0123456789");
  if (space != none && text[space] == ' ' && text.size() - space <= columns) {
    numbers = text.substr(space);
    text = text.substr(0, space);
  }
  const std::size_t close = text.find("]:");
  const std::size_t open = close == none ? none : text.rfind('[', close);
  if (open != none) {
    const std::string_view process = text.substr(open, close + 1 - open);
    const bool shown = clip(text, columns - numbers.size()).starts_with(text.substr(0, close + 1));
    if (!shown && process.size() + numbers.size() <= columns) {
      numbers.insert(0, process);
      text = text.substr(0, open);
    }
  }
  return clip(text, columns - numbers.size()).append(numbers);
}

std::string pad(std::string_view text, std::size_t columns) {
  return std::string(text).append(columns - std::min(columns, width(text)), ' ');
}

std::vector<std::string> wrap(std::string_view text, std::size_t columns) {
  std::vector<std::string> lines;
  for (std::size_t end = 0; (end = bytes_of(text, std::max<std::size_t>(columns, 1))) < text.size();) {
    const std::size_t space = text.rfind(' ', end);
    const bool at_space = space != std::string_view::npos && space > end / 2;
    lines.emplace_back(text.substr(0, at_space ? space : end));
    text.remove_prefix(at_space ? space + 1 : end);
  }
  lines.emplace_back(text);
  return lines;
}

std::string_view name(Verdict verdict) {
  constexpr std::array<std::string_view, 4> names{"pass", "fail", "skip", "error"};
  return names.at(static_cast<std::size_t>(verdict));
}

std::string_view name(Severity severity) {
  return severity == Severity::error ? "error" : "warning";
}

std::string_view name(TraceKind kind) {
  constexpr std::array<std::string_view, 6> names{"call", "data", "event", "fault", "note", "step"};
  return names.at(static_cast<std::size_t>(kind));
}

}  // namespace verbstorm::report
