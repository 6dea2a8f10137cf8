#pragma once

#include <string>
#include <string_view>

#include "sim/core/result.hpp"

// Words and escapes that the reports share.
namespace verbstorm::report {

// Valid UTF-8 on one line. Control characters and stray bytes are spelled out: \n, \x1b.
std::string printable(std::string_view text);
// printable(), and safe in the text or a quoted attribute of XML and HTML.
std::string markup(std::string_view text);
std::string markup_lines(std::string_view text);  // Keeps the line breaks.
std::vector<std::string_view> lines_of(std::string_view text);

// These take printable text, and count a character as one column.
std::size_t width(std::string_view text);
std::string clip(std::string_view text, std::size_t columns);  // Ends in "..." if cut.
// As clip(), but keeps the numbers of the process and the thread, which may be all that tells two tasks
// apart: "client: c... #4", "ucx_perf...[2] 1".
std::string clip_heading(std::string_view text, std::size_t columns);
std::string pad(std::string_view text, std::size_t columns);
std::vector<std::string> wrap(std::string_view text, std::size_t columns);

std::string_view name(Verdict verdict);
std::string_view name(Severity severity);
std::string_view name(TraceKind kind);

}  // namespace verbstorm::report
