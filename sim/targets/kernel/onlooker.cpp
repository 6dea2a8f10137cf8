#include "sim/targets/kernel/onlooker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "sim/host/system.hpp"
#include "sim/targets/kernel/control.hpp"
#include "sim/targets/kernel/journal.hpp"

namespace verbstorm::kernel {
namespace {

// Reading empties it.
std::string take_journal() {
  std::ostringstream text;
  text << std::ifstream("/proc/verbstorm/journal").rdbuf();
  return text.str();
}

// A finding keeps its place among the lines of its own source.
void merge(RunResult& result, Story story) {
  const auto count_until = [](const std::vector<TraceLine>& lines, Time time) {
    return static_cast<std::size_t>(
        std::ranges::count_if(lines, [time](const TraceLine& line) { return line.time < time; }));
  };
  for (Finding& finding : result.findings) finding.trace_position += count_until(story.trace, finding.time);
  for (Finding& finding : story.findings) finding.trace_position += count_until(result.trace, finding.time);
  std::ranges::move(story.trace, std::back_inserter(result.trace));
  std::ranges::move(story.findings, std::back_inserter(result.findings));
  std::ranges::stable_sort(result.trace, {}, &TraceLine::time);
  std::ranges::stable_sort(result.findings, {}, &Finding::time);
  result.faults_fired += story.faults_fired;
}

}  // namespace

Onlooker::Onlooker(std::vector<std::string> modules) : modules_(std::move(modules)) {
  if (const char* tree = std::getenv(tree_variable); tree != nullptr && !modules_.empty()) {
    tree_ = tree;
    enter_tree(tree_, JournalTo::buffer);
    take_journal();
  }
  // The log has a clock of its own, which a saved boot sets apart from this one.
  host::write_setting("/dev/kmsg", fmt::format("<7>{}\n", begin_mark));
  marked_ = Moment::clock::now();
}

void Onlooker::watch_states(std::vector<std::string> patterns) {
  watch_ = std::make_unique<StateWatch>(std::move(patterns), [this](const std::string& change) {
    states_.emplace_back(Moment::clock::now(), change);
  });
}

void Onlooker::add_to(RunResult& result, Moment start) {
  watch_.reset();
  Sources sources(tree_, modules_);
  Story story = read_story(log_.read_records() + (tree_.empty() ? "" : take_journal()), sources);
  if (modules_.empty() && story.findings.empty()) return;
  for (const auto& [when, change] : states_)
    story.trace.push_back(
        {.kind = TraceKind::note, .text = change, .time = when - marked_, .task = onlooker_task});
  const Duration lead = start - marked_;
  for (TraceLine& line : story.trace) {
    line.time -= lead;
    line.process = "kernel";
    if (line.task == onlooker_task) line.task_name.clear();
  }
  std::erase_if(story.trace, [](const TraceLine& line) { return line.time < Time{}; });
  for (Finding& finding : story.findings) {
    finding.time = std::max(finding.time - lead, Time{});
    finding.process = "kernel";
    finding.trace_position = static_cast<std::size_t>(
        std::ranges::count_if(story.trace, [&](const TraceLine& line) { return line.time < finding.time; }));
    // In a scenario, all that the kernel says of itself is of one kind.
    if (finding.objects.empty()) finding.kind = "kernel-log";
  }
  merge(result, std::move(story));
}

}  // namespace verbstorm::kernel
