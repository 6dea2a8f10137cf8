#include "sim/targets/kernel/complaint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "sim/core/units.hpp"

namespace verbstorm::kernel {
namespace {

constexpr std::size_t most_report_lines = 400;

bool mentions(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [text](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

std::string_view after(std::string_view text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  return at == std::string_view::npos ? "" : text.substr(at + mark.size());
}

// The heap's checker fills freed memory with 6b. An address that was made from it keeps its upper bytes.
bool shows_poison(const std::string& headline) {
  return mentions(headline, {"0x6b6b6b6b", "address: 6b6b6b6b", "0xdead0000"});
}

std::string kind_of(const std::string& headline) {
  if (shows_poison(headline) || headline.starts_with("BUG ") ||
      mentions(headline, {"KASAN", "KFENCE", "refcount_t", "list_add", "list_del", "Bad page"})) {
    return "memory-error";
  }
  if (mentions(headline, {"INFO: task", "soft lockup", "rcu: INFO", "waiting for"})) return "hang";
  if (headline.starts_with("WARNING") || mentions(headline, {"UBSAN", "sleeping function", "while atomic"}))
    return "kernel-log";
  return "crash";
}

// Without what differs from run to run.
std::string message_of(const std::string& headline) {
  if (shows_poison(headline)) return "a pointer was read from freed memory, and followed";
  if (headline.starts_with("WARNING: CPU")) {
    const std::string_view place = after(headline, " at ");
    return fmt::format("WARNING at {}", place.substr(0, place.find('+')));
  }
  if (headline.starts_with("BUG "))
    return fmt::format("{}: {}", headline.substr(0, headline.find(" (")), after(headline, "): "));
  return headline.substr(0, std::min(headline.find(": 0000 [#"), headline.find(". ")));
}

}  // namespace

Finding read_complaint(std::span<const std::string> lines, Sources& sources) {
  Finding finding{.kind = kind_of(lines.front()), .message = message_of(lines.front())};
  TitledStack stack{"in the kernel at"};
  const auto add = [&](std::string_view symbol, bool exact) {
    const std::vector<Frame>& frames = sources.frames(std::string(symbol), exact);
    stack.frames.insert(stack.frames.end(), frames.begin(), frames.end());
  };
  bool in_trace = false;
  for (const std::string& line : lines.first(std::min(lines.size(), most_report_lines))) {
    if (line.starts_with("CPU: ") && finding.task_name.empty()) {
      std::istringstream(std::string(after(line, " PID: "))) >> finding.task;
      std::istringstream(std::string(after(line, " Comm: "))) >> finding.task_name;
    } else if (line.starts_with("RIP: 0010:")) {
      add(after(line, "0010:"), true);
    } else if (line == "Call Trace:") {
      in_trace = true;
    } else if (in_trace && line.starts_with(' ')) {
      add(line, false);  // Nothing, for a guess that begins with "?".
    }
    if (line.starts_with("---[ end") || line == " </TASK>") break;
    if (line.starts_with("Workqueue: ") || (finding.details.empty() && line != finding.message))
      finding.details.push_back(line);
  }
  if (!stack.frames.empty()) finding.stacks.push_back(std::move(stack));
  return finding;
}

bool is_emulators_fault(const Finding& finding) {
  return finding.message.starts_with("Oops: int3");
}

}  // namespace verbstorm::kernel
