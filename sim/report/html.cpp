#include <fmt/core.h>

#include <algorithm>

#include "sim/report/diagram.hpp"
#include "sim/report/formats.hpp"
#include "sim/report/phrases.hpp"
#include "sim/report/text.hpp"

namespace verbstorm::report {
namespace {

constexpr std::string_view page_head = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>verbstorm report</title><style>
:root{color-scheme:light dark;--ink:#1f2328;--paper:#fff;--soft:#59636e;--rule:#d1d9e0;--wash:#f3f5f7;
--red:#c4202c;--amber:#8f6000;--green:#1a7f37}
@media(prefers-color-scheme:dark){:root{--ink:#e6edf3;--paper:#0d1117;--soft:#9198a1;--rule:#3d444d;
--wash:#1b222c;--red:#ff7b72;--amber:#e3b341;--green:#56d364}}
body{font:15px/1.5 system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:1280px;
margin:2em auto;padding:0 1em;overflow-wrap:anywhere}
a{color:inherit}h2{font-size:1.15em;margin:0}section{border-top:1px solid var(--rule);margin-top:2em;padding-top:1em}
table{border-collapse:collapse}th,td{text-align:left;padding:.2em 1.5em .2em 0;vertical-align:top}
pre,code,svg{font:13px ui-monospace,monospace}pre{background:var(--wash);padding:.7em;overflow-x:auto}
summary{cursor:pointer}.soft{color:var(--soft)}.fail,.error{color:var(--red)}.pass{color:var(--green)}
.skip,.warning{color:var(--amber)}td:first-child{font-weight:600;white-space:nowrap}
figure{margin:1em 0;overflow-x:auto}svg{max-width:100%;min-width:720px;fill:currentColor}
svg line{stroke:currentColor}svg .life{stroke:var(--rule)}svg .back{stroke-dasharray:5 3}
svg .head{fill:var(--wash);stroke:var(--rule)}svg .band{fill:var(--wash)}svg .name{text-anchor:middle;font-size:12px}
svg .time{text-anchor:end;fill:var(--soft)}svg .step{fill:var(--soft)}
svg .words{paint-order:stroke;stroke:var(--paper);stroke-width:4px}
svg .plain{color:var(--soft)}svg .plain .words{fill:var(--ink)}svg .fault{color:var(--amber)}
svg .here{color:var(--red);font-weight:bold}svg g{fill:currentColor}
</style></head><body><h1>verbstorm report</h1>
)";

std::string anchor(std::size_t result, std::size_t finding) {
  return fmt::format("finding-{}-{}", result + 1, finding + 1);
}

std::string summary_row(const RunResult& result, std::size_t number) {
  std::string outcome =
      markup(result.same_cause_as.empty() ? result.reason : "the same cause as " + result.same_cause_as);
  for (std::size_t index = 0; index < result.findings.size() && result.same_cause_as.empty(); ++index) {
    const Finding& finding = result.findings[index];
    outcome += fmt::format(R"({}<a class="{}" href="#{}">{}</a>)", outcome.empty() ? "" : ", ",
                           name(finding.severity), anchor(number, index), markup(title(finding)));
  }
  return fmt::format(
      "<tr><td class=\"{0}\">{0}</td><td>{1}</td><td class=\"soft\">{2}</td><td>{3}</td></tr>\n",
      name(result.verdict), markup(result.scenario), markup(setting(result)), outcome);
}

std::string stack_section(const TitledStack& stack, bool open) {
  std::string frames;
  const Frame* own = culprit(stack.frames);
  for (const Frame& frame : stack.frames) {
    frames += fmt::format(fmt::runtime(&frame == own ? "<b>{}</b>\n" : "{}\n"), markup(frame_text(frame)));
  }
  return fmt::format("<details{}><summary>{}</summary><pre>{}</pre></details>\n", open ? " open" : "",
                     markup(stack.title), frames);
}

std::string finding_section(const RunResult& result, const Finding& finding, const std::string& id) {
  std::string html = fmt::format(
      "<section id=\"{0}\"><h2><span class=\"{1}\">{1}: {2}</span> in {3}</h2>\n"
      "<div class=\"soft\">{4}, {5} ({6})</div><p>{7} <code class=\"soft\">{8}</code></p>\n",
      id, name(finding.severity), markup(title(finding)), markup(result.scenario), clock_text(finding.time),
      markup(task_title(finding.process, finding.task_name)), markup(setting(result)),
      markup(finding.message), markup(source_of(finding)));
  std::string details;
  for (const std::string& detail : finding.details) details += markup_lines(detail);
  if (!details.empty()) html += "<pre>" + details + "</pre>\n";
  html += "<figure>" + sequence_diagram(excerpt(result, finding, 36, 5)) + "</figure>\n";
  for (const TitledStack& stack : finding.stacks) {
    html += stack_section(stack, &stack == finding.stacks.data() && finding.severity == Severity::error);
  }
  if (const std::string command = replay_command(result); !command.empty()) {
    html += "<p>To see it again:</p><pre>" + markup(command) + "</pre>\n";
  }
  return html + "</section>\n";
}

}  // namespace

bool is_report_page(std::string_view html) {
  return html.starts_with(page_head.substr(0, page_head.find("<style>")));
}

std::string to_html(std::span<const RunResult> results) {
  std::string failed;
  std::string others;
  std::string errors;
  std::string warnings;
  for (std::size_t number = 0; number < results.size(); ++number) {
    const RunResult& result = results[number];
    (result.verdict != Verdict::pass || !result.findings.empty() ? failed : others) +=
        summary_row(result, number);
    for (std::size_t index = 0; index < result.findings.size() && result.same_cause_as.empty(); ++index) {
      const Finding& finding = result.findings[index];
      (finding.severity == Severity::error ? errors : warnings) +=
          finding_section(result, finding, anchor(number, index));
    }
  }
  std::string html = fmt::format("{}<p class=\"soft\">{}</p>\n<p>{}</p>\n<table>\n{}</table>\n", page_head,
                                 markup(origin(results).text()), tally(results), failed);
  if (!others.empty())
    html +=
        "<details><summary>Runs with nothing to report</summary><table>\n" + others + "</table></details>\n";
  return html + errors + warnings + "</body></html>\n";
}

}  // namespace verbstorm::report
