#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "sim/report/formats.hpp"
#include "sim/report/phrases.hpp"
#include "sim/report/story.hpp"
#include "sim/report/text.hpp"

namespace verbstorm::report {
namespace {

std::string outcome(const RunResult& result) {
  const Finding* finding = main_finding(result);
  const std::string told = markup_lines(story(result));
  switch (result.verdict) {
    case Verdict::fail:
      return fmt::format(R"(<failure type="{}" message="{}{}">{}</failure>)",
                         finding != nullptr ? markup(finding->kind) : "",
                         result.reproduced == false ? "not repeated: " : "",
                         markup(finding != nullptr ? finding->message : result.reason), told);
    case Verdict::error:
      return fmt::format(R"(<error message="{}">{}</error>)", markup(result.reason), told);
    case Verdict::skip:
      return fmt::format(R"(<skipped message="{}"/>)", markup(result.reason));
    case Verdict::pass:
      break;
  }
  return finding != nullptr ? fmt::format("<system-out>{}</system-out>", told) : "";
}

}  // namespace

std::string to_junit(std::span<const RunResult> results) {
  std::string cases;
  double seconds = 0;
  std::set<std::string> names;  // CI systems keep only one of the cases that share a name.
  for (const RunResult& result : results) {
    seconds += result.seconds;
    std::string unique = markup(result.scenario);
    for (int copy = 2; !names.insert(unique).second; ++copy)
      unique = fmt::format("{} ({})", markup(result.scenario), copy);
    cases +=
        fmt::format("    <testcase classname=\"verbstorm.{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n",
                    markup(result.backend), unique, result.seconds, outcome(result));
  }
  const auto count = [&](Verdict verdict) {
    return std::ranges::count(results, verdict, &RunResult::verdict);
  };
  const std::string totals =
      fmt::format(R"(name="verbstorm" tests="{}" failures="{}" errors="{}" time="{:.3f}")", results.size(),
                  count(Verdict::fail), count(Verdict::error), seconds);
  const Origin from = origin(results);
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites {0}>
  <testsuite {0} skipped="{1}" timestamp="{2}">
    <properties><property name="verbstorm" value="{3}"/><property name="kernel" value="{4}"/></properties>
{5}  </testsuite>
</testsuites>
)",
                     totals, count(Verdict::skip), from.date, from.version, markup(from.kernel), cases);
}

}  // namespace verbstorm::report
