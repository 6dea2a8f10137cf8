#include "sim/report/diagram.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/report/phrases.hpp"
#include "sim/report/text.hpp"

namespace verbstorm::report {
namespace {

// In pixels.
constexpr std::size_t letter = 8;
constexpr std::size_t row_height = 30;
constexpr std::size_t header_height = 44;
constexpr std::size_t margin = 84;
constexpr std::size_t lane = 190;

std::size_t lifeline(std::size_t column) {
  return margin + lane / 2 + column * lane;
}

std::string label(const char* style, std::size_t x, std::size_t y, const std::string& inside) {
  return fmt::format(R"(<text class="{}" x="{}" y="{}">{}</text>)", style, x, y, inside);
}

std::string heading(const std::string& name, std::size_t x, std::size_t height) {
  return fmt::format(R"(<line class="life" x1="{0}" y1="30" x2="{0}" y2="{1}"/>)"
                     R"(<rect class="head" x="{2}" y="4" width="{3}" height="26" rx="4"/>)",
                     x, height, x - lane / 2 + 4, lane - 8) +
         label("name", x, 21,
               fmt::format("<title>{}</title>{}", markup(name), markup(clip_heading(name, lane / letter))));
}

std::string caption(const Excerpt::Row& row) {
  constexpr std::size_t longest = 56;
  const std::string remark = row.here ? "here" : clip(row.remark, longest);
  std::string text = markup(clip(row.text, longest));
  if (!remark.empty()) text += fmt::format(R"(<tspan class="remark"> &#8592; {}</tspan>)", markup(remark));
  return text;
}

std::size_t caption_width(const Excerpt::Row& row) {
  return letter *
         (std::min<std::size_t>(width(row.text), 56) + std::min<std::size_t>(width(row.remark), 56) + 8);
}

// Events and completions come back from rdma-core; calls go to it.
std::string message(const Excerpt::Row& row, std::size_t library, std::size_t y) {
  const std::size_t x = lifeline(row.column);
  const bool is_call = row.text.starts_with("ibv_") || row.text.starts_with("rdma_");
  const std::size_t tip = is_call ? library : x;
  return fmt::format(
             R"(<line class="{0}" x1="{1}" y1="{3}" x2="{2}" y2="{3}"/><circle cx="{4}" cy="{3}" r="3"/>)"
             R"(<path d="M{5} {3}l{6} -4v8z"/>)",
             is_call ? "out" : "back", x, library, y, is_call ? x : library, tip, is_call ? -9 : 9) +
         label("words", x + 12, y - 5, caption(row));
}

std::string draw(const Excerpt::Row& row, std::size_t library, std::size_t y) {
  if (row.kind == TraceKind::step) {
    return fmt::format(R"(<rect class="band" x="{}" y="{}" width="{}" height="20"/>)", margin, y - 18,
                       library + lane / 2 - margin) +
           label("step", margin + 8, y - 4, caption(row));
  }
  if (row.kind != TraceKind::note) return message(row, library, y);
  const std::size_t x = lifeline(row.column);
  return fmt::format(R"(<rect x="{}" y="{}" width="8" height="16" rx="2"/>)", x - 4, y - 16) +
         label("words", x + 12, y - 4, caption(row));
}

}  // namespace

std::string sequence_diagram(const Excerpt& told) {
  if (told.rows.empty()) return {};
  std::size_t library = lifeline(told.columns.size());
  for (const Excerpt::Row& row : told.rows)
    library = std::max(library, lifeline(row.column) + caption_width(row));
  const std::size_t height = header_height + told.rows.size() * row_height + 8;
  std::string svg =
      fmt::format(R"(<svg role="img" aria-label="Sequence diagram" viewBox="0 0 {0} {1}" width="{0}">)",
                  library + lane / 2, height);
  for (std::size_t column = 0; column < told.columns.size(); ++column) {
    svg += heading(told.columns[column], lifeline(column), height);
  }
  svg += heading("rdma-core", library, height);
  std::size_t y = header_height - 8;
  for (const Excerpt::Row& row : told.rows) {
    y += row_height;
    const char* style = row.here                                              ? "here"
                        : row.kind == TraceKind::fault || !row.remark.empty() ? "fault"
                                                                              : "plain";
    svg += fmt::format("\n<g class=\"{}\">{}{}</g>", style,
                       label("time", margin - 8, y - 4, clock_text(row.time)), draw(row, library, y));
  }
  return svg + "</svg>";
}

}  // namespace verbstorm::report
