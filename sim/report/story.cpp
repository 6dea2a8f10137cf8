#include "sim/report/story.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "sim/report/excerpt.hpp"
#include "sim/report/phrases.hpp"
#include "sim/report/text.hpp"

namespace verbstorm::report {
namespace {

constexpr std::size_t screen_width = 110;
constexpr std::size_t screen_height = 40;

using Lines = std::vector<std::string>;

enum class Ink : std::uint8_t { bold = 1, faint = 2, red = 31, green = 32, yellow = 33 };

std::string paint(Style style, Ink ink, const std::string& text) {
  return style.colour ? fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(ink), text) : text;
}

void append(Lines& lines, const Lines& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

std::string joined(const Lines& lines) {
  std::string text;
  for (const std::string& line : lines) text += line + '\n';
  return text;
}

Lines paragraph(std::string_view text, std::size_t indent, std::size_t most_lines) {
  const std::size_t columns = screen_width - indent;
  Lines lines = wrap(clip(printable(text), columns * (most_lines + 1)), columns);
  if (lines.size() > most_lines) {
    lines[most_lines - 1] = clip(lines[most_lines - 1] + " " + lines[most_lines], columns);
    lines.resize(most_lines);
  }
  for (std::string& line : lines) line.insert(0, indent, ' ');
  return lines;
}

// A long name, such as a sweep's, has the first line to itself.
Lines headline(const RunResult& result, const Finding* finding, Style style) {
  constexpr std::array<std::pair<const char*, Ink>, 4> verdicts{
      {{"PASS", Ink::green}, {"FAIL", Ink::red}, {"SKIP", Ink::yellow}, {"ERROR", Ink::red}}};
  const auto [word, ink] = verdicts.at(static_cast<std::size_t>(result.verdict));
  std::string rest;
  if (finding != nullptr)
    rest = fmt::format(": {}, {}", clip(printable(title(*finding)), 40), clock_text(finding->time));
  rest += fmt::format(" ({})", clip(printable(setting(result)), 72));
  const std::string name = clip(printable(result.scenario), screen_width - 7);
  const std::string start = fmt::format("{} {}", paint(style, ink, word), name);
  if (width(name) <= 32 || width(name) + width(rest) + 6 <= screen_width) return {start + rest};
  return {start, "  " + rest.substr(rest.find_first_not_of(": "))};
}

// The source line goes to the right of the message where there is room, and otherwise beneath it.
Lines message_lines(const Finding& finding, std::string_view prefix, std::size_t most_lines, Style style) {
  Lines lines = paragraph(std::string(prefix) + finding.message, 2, most_lines);
  const std::string source = clip(printable(source_of(finding)), screen_width - 8);
  if (source.empty()) return lines;
  const std::size_t taken = width(lines.back()) + width(source);
  if (taken + 2 <= screen_width) {
    lines.back() +=
        std::string(std::min<std::size_t>(screen_width - taken, 6), ' ') + paint(style, Ink::faint, source);
  } else {
    lines.push_back("  at " + paint(style, Ink::faint, source));
  }
  return lines;
}

Lines detail_lines(const Finding& finding, std::size_t most) {
  Lines lines;
  for (const std::string& detail : finding.details) {
    for (const std::string_view line : lines_of(detail)) append(lines, paragraph(line, 4, 2));
  }
  if (lines.size() > most) {
    lines[most - 1] = fmt::format("    ... and {} more lines", lines.size() - most + 1);
    lines.resize(most);
  }
  return lines;
}

// Each stack from the program's own first frame.
Lines stack_lines(const Finding& finding, Style style) {
  constexpr std::size_t most_stacks = 3;
  Lines lines;
  const auto stacks = std::span(finding.stacks).first(std::min(finding.stacks.size(), most_stacks));
  for (const TitledStack& stack : stacks) {
    if (stack.frames.empty()) continue;
    const Frame* own = culprit(stack.frames);
    const auto frames =
        std::span(stack.frames)
            .subspan(own != nullptr ? static_cast<std::size_t>(own - stack.frames.data()) : 0);
    lines.push_back("  " + clip(printable(stack.title), screen_width - 2));
    std::size_t room = stacks.size() == 1 ? 6 : 3;
    for (const Frame& frame : frames) {
      if (own != nullptr && culprit({frame}) == nullptr) continue;
      lines.push_back("    " +
                      paint(style, Ink::faint, clip(printable(frame_text(frame)), screen_width - 4)));
      if (--room == 0) break;
    }
  }
  return lines;
}

std::string arrow(const Excerpt::Row& row) {
  return row.here ? "<- here" : row.remark.empty() ? "" : "<- " + row.remark;
}

// Where each column starts. A cell may run on into those to its right, which are empty in its row, so
// columns are narrowed until the last one has room.
std::vector<std::size_t> column_starts(const Excerpt& told, std::size_t first) {
  std::vector<std::size_t> widths;
  widths.reserve(told.columns.size());
  for (const std::string& name : told.columns) widths.push_back(std::max<std::size_t>(width(name) + 3, 26));
  const std::size_t between = widths.size() - 1;
  constexpr std::size_t last_column = 42;
  std::vector<std::size_t> starts{first};
  for (std::size_t column = 0; column < between; ++column) {
    starts.push_back(starts.back() +
                     std::min(widths[column], (screen_width - first - last_column) / between));
  }
  return starts;
}

Lines table_lines(const Excerpt& told, Style style) {
  if (told.rows.empty()) return {};
  const std::size_t time_width = width(clock_text(std::ranges::max(told.rows, {}, &Excerpt::Row::time).time));
  const std::vector<std::size_t> starts = column_starts(told, time_width + 4);
  std::string header = "  time";
  for (std::size_t column = 0; column < starts.size(); ++column) {
    const std::size_t end = column + 1 < starts.size() ? starts[column + 1] - 2 : screen_width;
    header = pad(header, starts[column]) + clip_heading(told.columns[column], end - starts[column]);
  }
  Lines lines{"", paint(style, Ink::bold, header)};
  for (const Excerpt::Row& row : told.rows) {
    const std::size_t room = screen_width - starts[row.column];
    std::string line = pad(fmt::format("  {:>{}}", clock_text(row.time), time_width), starts[row.column]);
    if (row.kind == TraceKind::step) {
      lines.push_back(line + paint(style, Ink::faint, clip("-- " + row.text, room)));
      continue;
    }
    const std::string note = clip(arrow(row), room - std::min(width(row.text) + 2, room / 2));
    if (note.empty()) {
      lines.push_back(line + clip(row.text, room));
      continue;
    }
    const std::size_t text_room = room - width(note) - 2;
    line += pad(clip(row.text, text_room), std::min<std::size_t>(text_room, 20)) + "  ";
    lines.push_back(line + paint(style, row.here ? Ink::red : Ink::yellow, note));
  }
  return lines;
}

Lines brief_lines(const RunResult& result, const Finding* told, std::size_t most, Style style) {
  std::vector<const Finding*> others;
  for (const Finding& finding : result.findings) {
    if (&finding != told) others.push_back(&finding);
  }
  std::ranges::stable_sort(others, {}, &Finding::severity);
  Lines lines;
  for (std::size_t index = 0; index < others.size(); ++index) {
    const Finding& finding = *others[index];
    const std::string_view severity = name(finding.severity);
    const std::string where = finding.process.empty() ? "" : " in " + finding.process;
    Lines more = message_lines(finding, fmt::format("{} [{}]{}: ", severity, finding.kind, where), 2, style);
    if (lines.size() + more.size() >= most) {
      lines.push_back(fmt::format("  ... and {} more", others.size() - index));
      break;
    }
    const Ink ink = finding.severity == Severity::error ? Ink::red : Ink::yellow;
    more.front().replace(2, severity.size(), paint(style, ink, std::string(severity)));
    append(lines, more);
  }
  return lines;
}

// Never cut, since it is there to be pasted.
Lines replay_lines(const RunResult& result) {
  const std::string command = replay_command(result);
  if (command.empty()) return {};
  return {"", fmt::format("  {}: {}", result.rerun.empty() ? "replay" : "rerun", printable(command))};
}

std::string failure_story(const RunResult& result, const Finding& finding, Style style) {
  Lines top = headline(result, &finding, style);
  append(top, message_lines(finding, "", 3, style));
  Lines bottom;
  const auto section = [&](const Lines& lines) {
    if (!lines.empty()) bottom.emplace_back();
    append(bottom, lines);
  };
  // In a scenario the columns say who did what to an object. A crash, or somebody's program, needs stacks.
  if (style.always_stacks || !finding.process.empty() || finding.objects.empty())
    section(stack_lines(finding, style));
  append(top, detail_lines(finding, bottom.size() > 8 ? 5 : 8));
  section(brief_lines(result, &finding, 5, style));
  append(bottom, replay_lines(result));
  constexpr std::size_t most_rows = 18;
  const std::size_t rows = std::min(screen_height - top.size() - bottom.size() - 2, most_rows);
  append(top, table_lines(excerpt(result, finding, rows, 4), style));
  append(top, bottom);
  return joined(top);
}

}  // namespace

Style style_for(int descriptor) {
  const char* refused = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return {.colour = ::isatty(descriptor) != 0 && (refused == nullptr || *refused == '\0') &&
                    (terminal == nullptr || std::string_view(terminal) != "dumb")};
}

std::string story(const RunResult& result, Style style) {
  const Finding* finding = main_finding(result);
  if (result.verdict == Verdict::fail && finding != nullptr) return failure_story(result, *finding, style);
  Lines lines = headline(result, nullptr, style);
  const auto reasons = lines_of(result.reason);
  for (const std::string_view reason : std::span(reasons).first(std::min<std::size_t>(reasons.size(), 8))) {
    append(lines, paragraph(reason, 2, 3));
  }
  append(lines, brief_lines(result, nullptr, 14, style));
  return joined(lines);
}

std::string full_story(const RunResult& result) {
  Lines lines{"", printable(origin(result.kernel).text())};
  for (const std::string_view reason : lines_of(result.reason)) lines.push_back(printable(reason));
  for (const Finding& finding : result.findings) {
    lines.emplace_back();
    lines.push_back(
        printable(fmt::format("{} [{}] at {} in {}", name(finding.severity), finding.kind,
                              clock_text(finding.time), task_title(finding.process, finding.task_name))));
    lines.push_back("  " + printable(finding.message));
    for (const std::string& detail : finding.details) {
      for (const std::string_view line : lines_of(detail)) lines.push_back("    " + printable(line));
    }
    for (const TitledStack& stack : finding.stacks) {
      lines.push_back("  " + printable(stack.title));
      for (const Frame& frame : stack.frames) lines.push_back("    " + printable(frame_text(frame)));
    }
  }
  if (!result.trace.empty()) append(lines, {"", "trace"});
  for (const TraceLine& line : result.trace) {
    lines.push_back(fmt::format("  {:11.6f} s  {}  {}{}{}{}",
                                std::chrono::duration<double>(line.time).count(),
                                pad(printable(task_title(line.process, line.task_name)), 28),
                                line.kind == TraceKind::step ? "-- " : "", printable(line.text),
                                line.remark.empty() ? "" : "  <- ", printable(line.remark)));
  }
  return story(result) + joined(lines);
}

}  // namespace verbstorm::report
