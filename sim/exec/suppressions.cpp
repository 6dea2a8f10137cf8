#include "sim/exec/suppressions.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "sim/core/failure.hpp"
#include "sim/core/units.hpp"

namespace verbstorm::exec {
namespace {

// Only * and ? are special, so that "rping[2]" stands for itself.
std::string as_glob(std::string_view pattern) {
  std::string glob = "*";
  for (const char letter : pattern) {
    if (letter == '[' || letter == '\\') glob += '\\';
    glob += letter;
  }
  return glob + "*";
}

bool mentions(const Finding& finding, const std::string& glob) {
  const auto matches = [&](const std::string& text) { return ::fnmatch(glob.c_str(), text.c_str(), 0) == 0; };
  const auto in_frame = [&](const Frame& frame) {
    return matches(frame.function) || matches(location(frame)) || matches(frame.module);
  };
  return matches(finding.message) || matches(finding.process) ||
         std::ranges::any_of(finding.stacks,
                             [&](const auto& stack) { return std::ranges::any_of(stack.frames, in_frame); });
}

}  // namespace

void Suppressions::add(std::string_view text, const std::string& file_name) {
  for (int number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    const std::string_view line = trim(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
    if (line.empty() || line.starts_with('#')) continue;

    const std::size_t colon = std::min(line.find(':'), line.size());
    const std::string_view kind = trim(line.substr(0, colon));
    const std::string origin = fmt::format("{}:{}", file_name, number);
    if (kind != "*" &&
        (kind.empty() || kind.find_first_not_of("abcdefghijklmnopqrstuvwxyz-") != std::string_view::npos)) {
      throw BadInput(fmt::format("{}: \"{}\" is no kind of finding; a line reads like leak:setup_buffers",
                                 origin, kind));
    }
    entries_.push_back(
        {origin, std::string(kind), as_glob(trim(line.substr(std::min(colon + 1, line.size()))))});
  }
}

void Suppressions::apply(std::vector<Finding>& findings) {
  std::erase_if(findings, [&](const Finding& finding) {
    const auto entry = std::ranges::find_if(entries_, [&](const Entry& each) {
      return (each.kind == "*" || each.kind == finding.kind) && mentions(finding, each.pattern);
    });
    if (entry != entries_.end()) ++entry->hits;
    return entry != entries_.end();
  });
}

std::vector<std::string> Suppressions::usage() const {
  std::vector<std::string> lines;
  lines.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    lines.push_back(entry.hits == 0 ? fmt::format("{} matched nothing", entry.origin)
                                    : fmt::format("{} suppressed {} finding{}", entry.origin, entry.hits,
                                                  entry.hits == 1 ? "" : "s"));
  }
  return lines;
}

}  // namespace verbstorm::exec
