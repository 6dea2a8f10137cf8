#pragma once

#include <span>
#include <string>

#include "sim/core/result.hpp"

// Results as files. A report only renders a RunResult, and never judges one. Text from users stays text in
// each format, whatever bytes it holds.
namespace verbstorm::report {

std::string to_json(std::span<const RunResult> results);
std::string to_junit(std::span<const RunResult> results);
// One page that needs no other file, with a sequence diagram for each finding.
std::string to_html(std::span<const RunResult> results);
bool is_report_page(std::string_view html);
// The Trace Event format, which ui.perfetto.dev opens.
std::string to_perfetto(const RunResult& result);

}  // namespace verbstorm::report
