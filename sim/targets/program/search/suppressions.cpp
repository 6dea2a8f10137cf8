#include "sim/targets/program/search/suppressions.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/core/finding_kinds.hpp"
#include "sim/core/units.hpp"
#include "sim/input/text.hpp"

namespace verbstorm::exec {
namespace {

// Only * and ? are special, so that "rping[2]" stands for itself.
std::string as_glob(std::string_view pattern) {
  const bool whole = pattern.starts_with('@');
  std::string glob = whole ? "" : "*";
  for (const char letter : pattern) {
    if (letter == '[' || letter == '\\') glob += '\\';
    glob += letter;
  }
  return whole ? glob : glob + "*";
}

// "@on_disconnect from serve, ibv_query_qp": the function at fault with its caller, and the call that the
// message begins with.
std::string place_of(const Finding& finding) {
  const Frame* frame = finding.stacks.empty() ? nullptr : culprit(finding.stacks.front().frames);
  std::string place = "@";
  if (frame == nullptr) {
    for (const char letter : finding.message) {
      if (const bool digit = letter >= '0' && letter <= '9'; !digit || !place.ends_with('N'))
        place += digit ? 'N' : letter;
    }
  } else if (frame->function.empty()) {
    place += location(*frame);
  } else {
    const std::vector<Frame> outer(frame + 1, std::to_address(finding.stacks.front().frames.end()));
    const Frame* caller = culprit(outer);
    place +=
        frame->function + (caller != nullptr && !caller->function.empty() ? " from " + caller->function : "");
  }
  const std::string call = finding.message.substr(0, finding.message.find(' '));
  if (frame != nullptr && (call.starts_with("ibv_") || call.starts_with("rdma_"))) place += ", " + call;
  std::ranges::replace_if(
      place, [](char letter) { return letter == '#' || letter == '*' || letter == '\n'; }, '?');
  return place;
}

std::string_view kind_named(std::string_view word, const std::string& place) {
  if (word == "*") return word;
  for (const std::string_view kind : finding_kinds) {
    if (input::same_word(word, kind)) return kind;
  }
  const auto likely = closest(word, finding_kinds);
  throw BadInput(fmt::format(
      "{}: \"{}\" is no kind of finding; {}", place, word,
      likely ? fmt::format("did you mean {}?", *likely) : "a line reads like leak:setup_buffers"));
}

bool mentions(const Finding& finding, const std::string& glob) {
  const auto matches = [&](const std::string& text) { return ::fnmatch(glob.c_str(), text.c_str(), 0) == 0; };
  if (glob.starts_with('@')) return matches(place_of(finding));
  const auto in_frame = [&](const Frame& frame) {
    return matches(frame.function) || matches(location(frame)) || matches(frame.module);
  };
  return matches(finding.message) || matches(finding.process) ||
         std::ranges::any_of(finding.stacks,
                             [&](const auto& stack) { return std::ranges::any_of(stack.frames, in_frame); });
}

}  // namespace

std::string suppression_for(const Finding& finding) {
  return finding.kind + ":" + place_of(finding);
}

std::size_t merge_suppressions(const std::filesystem::path& found, const std::filesystem::path& file) {
  const auto text_of = [](const std::filesystem::path& path) {
    return exists(path) ? input::to_text(read_file(path)) : "";
  };
  std::string text = text_of(file);
  std::set<std::string> lines;
  input::for_each_line(text_of(found), found,
                       [&](std::string_view line, const std::string& /*place*/) { lines.emplace(line); });
  input::for_each_line(text, file, [&](std::string_view line, const std::string& /*place*/) {
    lines.erase(std::string(line));
  });
  if (lines.empty() && exists(file)) return 0;
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  for (const std::string& line : lines) text += line + '\n';
  write_file(file, text);
  return lines.size();
}

void Suppressions::add(std::string_view bytes, const std::string& file_name) {
  input::for_each_line(input::to_text(bytes), file_name,
                       [&](std::string_view line, const std::string& place) {
                         const std::size_t colon = std::min(line.find(':'), line.size());
                         entries_.push_back({place, std::string(line),
                                             std::string(kind_named(trim(line.substr(0, colon)), place)),
                                             as_glob(trim(line.substr(std::min(colon + 1, line.size()))))});
                       });
}

std::vector<std::string> Suppressions::lines() const {
  std::vector<std::string> all(entries_.size());
  std::ranges::transform(entries_, all.begin(), &Entry::line);
  return all;
}

void Suppressions::apply(std::vector<Finding>& findings) {
  std::erase_if(findings, [&](const Finding& finding) {
    const auto entry = std::ranges::find_if(entries_, [&](const Entry& each) {
      return (each.kind == "*" || each.kind == finding.kind) && mentions(finding, each.pattern);
    });
    if (entry != entries_.end()) ++(*entry->hits)[0];
    return entry != entries_.end();
  });
}

std::vector<std::string> Suppressions::usage() const {
  std::vector<std::string> lines;
  lines.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    lines.push_back((*entry.hits)[0].load() == 0
                        ? fmt::format("{} matched nothing", entry.origin)
                        : fmt::format("{} suppressed {} finding{}", entry.origin, (*entry.hits)[0].load(),
                                      (*entry.hits)[0].load() == 1 ? "" : "s"));
  }
  return lines;
}

}  // namespace verbstorm::exec
