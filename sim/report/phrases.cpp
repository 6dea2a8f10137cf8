#include "sim/report/phrases.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <cctype>

#include "sim/report/text.hpp"

#include "sim/host/system.hpp"

namespace verbstorm::report {
namespace {

// What a report cannot show as it is, printf can make. The shell drops the newlines at the end of a command's
// output, so those come from IFS, whose third character is one.
std::string spelt_out(std::string_view word) {
  std::string ending;
  for (; word.ends_with('\n'); word.remove_suffix(1)) ending += "${IFS#??}";
  std::string format;
  for (const char each : word) {
    const auto byte = static_cast<unsigned char>(each);
    if (each == '\n') {
      format += "\\n";
    } else if (byte < ' ' || byte > '~' || each == '\'' || (each == '-' && format.empty())) {
      format += fmt::format("\\{:03o}", byte);
    } else {
      format.append(each == '%' || each == '\\' ? 2 : 1, each);
    }
  }
  return fmt::format(R"sh("$(printf '{}'){}")sh", format, ending);
}

}  // namespace

std::string clock_text(Time time) {
  const auto milliseconds = std::chrono::duration_cast<std::chrono::milliseconds>(time).count();
  return fmt::format("{}.{:03} s", milliseconds / 1000, std::abs(milliseconds % 1000));
}

std::string title(const Finding& finding) {
  std::string words = finding.kind;
  std::ranges::replace(words, '-', ' ');
  return words;
}

std::string setting(const RunResult& result) {
  std::string text = result.reproduced == false ? "not repeated" : "";
  const auto add = [&](const std::string& part) { text += text.empty() ? part : ", " + part; };
  if (!result.backend.empty()) add(result.backend);
  if (!result.device.empty() && result.device != "sim-strict" && result.device != result.backend) {
    add(result.device);
  }
  add(fmt::format("seed {}", result.seed));
  if (!result.defect.empty()) add("defect " + result.defect);
  return text;
}

std::string task_title(const std::string& process, const std::string& task) {
  return process.empty() || task.empty() ? process + task : process + ": " + task;
}

std::string source_of(const Finding& finding) {
  const Frame* frame = finding.stacks.empty() ? nullptr : culprit(finding.stacks.front().frames);
  return frame != nullptr ? location(*frame) : "";
}

std::string frame_text(const Frame& frame) {
  const bool named = frame.function.empty() || (frame.home != Frame::Home::process && frame.file.empty());
  return named ? location(frame) : location(frame) + "  " + frame.function;
}

std::string shell_word(const std::string& word) {
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-./+=:@,").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return word;
  if (printable(word) != word) return spelt_out(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

// A scenario's name is the user's text, and must not lead out of the output folder.
std::string folder_name(const std::string& scenario) {
  constexpr std::size_t longest = 80;
  std::string name;
  for (const char letter : scenario) {
    const bool plain = std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
    if (name.size() < longest && (plain || (!name.empty() && name.back() != '-')))
      name += plain ? letter : '-';
  }
  if (name.ends_with('-')) name.pop_back();
  return name.empty() ? "run" : name;
}

std::string path_word(const std::string& path) {
  return shell_word(path.starts_with('-') ? "./" + path : path);
}

std::string replay_command(const RunResult& result) {
  return result.replay.empty() || !result.rerun.empty() ? result.rerun
                                                        : "verbstorm replay " + path_word(result.replay);
}

std::string Origin::text() const {
  return fmt::format("verbstorm {}, Linux {}, {}", version, kernel, date);
}

Origin origin(const std::string& kernel) {
  return {VERBSTORM_VERSION, kernel.empty() ? host::kernel_release() : kernel,
          fmt::format("{:%FT%T}Z", fmt::gmtime(std::time(nullptr)))};
}

Origin origin(std::span<const RunResult> results) {
  const auto real = std::ranges::find_if(results, [](const RunResult& each) { return !each.kernel.empty(); });
  return origin(real != results.end() ? real->kernel : "");
}

std::string tally(std::span<const RunResult> results) {
  const auto count = [&](Verdict verdict) {
    return std::ranges::count(results, verdict, &RunResult::verdict);
  };
  std::string text = fmt::format("{} passed, {} failed", count(Verdict::pass), count(Verdict::fail));
  if (count(Verdict::skip) > 0) text += fmt::format(", {} skipped", count(Verdict::skip));
  if (count(Verdict::error) > 0) text += fmt::format(", {} could not be run", count(Verdict::error));
  return text;
}

const Finding* main_finding(const RunResult& result) {
  const auto error = std::ranges::find(result.findings, Severity::error, &Finding::severity);
  if (error != result.findings.end()) return &*error;
  return result.findings.empty() ? nullptr : &result.findings.front();
}

}  // namespace verbstorm::report
