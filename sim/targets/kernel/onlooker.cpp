#include "sim/targets/kernel/onlooker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "sim/host/system.hpp"
#include "sim/targets/kernel/complaint.hpp"
#include "sim/targets/kernel/journal.hpp"

namespace verbstorm::kernel {
namespace {

// Reading empties it.
std::string take_journal() {
  std::ostringstream text;
  text << std::ifstream("/proc/verbstorm/journal").rdbuf();
  return text.str();
}

// In a scenario, all that the kernel says of itself is of one kind.
void name_for_scenario(Finding& finding) {
  if (finding.objects.empty()) finding.kind = "kernel-log";
}

std::size_t count_until(const std::vector<TraceLine>& lines, Time time) {
  return static_cast<std::size_t>(
      std::ranges::count_if(lines, [time](const TraceLine& line) { return line.time < time; }));
}

// A finding keeps its place among the lines of its own source.
void merge(RunResult& result, Story story) {
  for (Finding& finding : result.findings) finding.trace_position += count_until(story.trace, finding.time);
  for (Finding& finding : story.findings) finding.trace_position += count_until(result.trace, finding.time);
  std::ranges::move(story.trace, std::back_inserter(result.trace));
  std::ranges::move(story.findings, std::back_inserter(result.findings));
  std::ranges::stable_sort(result.trace, {}, &TraceLine::time);
  std::ranges::stable_sort(result.findings, {}, &Finding::time);
  result.faults_fired += story.faults_fired;
}

}  // namespace

Onlooker::Onlooker(const std::string& name, std::vector<std::string> modules) : modules_(std::move(modules)) {
  if (const char* tree = std::getenv(tree_variable); tree != nullptr && !modules_.empty()) {
    tree_ = tree;
    enter_tree(tree_, JournalReader::guest_too);
    take_journal();
    control_.emplace().say("scenario", {name});
  }
  // The log has a clock of its own, which a saved boot sets apart from this one.
  host::write_setting("/dev/kmsg", fmt::format("<6>{}\n", begin_mark));
  marked_ = Moment::clock::now();
}

void Onlooker::watch_states(std::vector<std::string> patterns) {
  watch_ = std::make_unique<StateWatch>(std::move(patterns), [this](const std::string& change) {
    if (control_) return control_->say("state", {change});
    states_.emplace_back(Moment::clock::now(), change);
  });
}

void Onlooker::add_to(RunResult& result, Moment start) {
  watch_.reset();
  Sources sources(tree_, modules_);
  Story story = read_story(log_.read_records() + (tree_.empty() ? "" : take_journal()), sources);
  std::erase_if(story.trace,
                [](const TraceLine& line) { return line.kind == TraceKind::step; });  // The result has them.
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
    finding.trace_position = count_until(story.trace, finding.time);
    name_for_scenario(finding);
  }
  merge(result, std::move(story));
}

std::optional<RunResult> result_of_panic(std::string_view journal, const std::vector<std::string>& modules) {
  constexpr std::string_view naming = "\tscenario\t";
  const std::size_t named = journal.rfind(naming);
  const char* tree = std::getenv(tree_variable);
  if (named == std::string_view::npos || tree == nullptr) return std::nullopt;
  journal.remove_prefix(named + naming.size());
  const std::string name(journal.substr(0, journal.find('\n')));
  Sources sources(tree, modules);
  Story story = read_story(journal.substr(name.size()), sources);
  if (story.findings.empty() || is_emulators_fault(story.findings.front())) return std::nullopt;
  std::ranges::for_each(story.findings, name_for_scenario);
  return RunResult{.scenario = name,
                   .kernel = release_of(tree),
                   .verdict = Verdict::fail,
                   .faults_fired = story.faults_fired,
                   .findings = std::move(story.findings),
                   .trace = std::move(story.trace)};
}

}  // namespace verbstorm::kernel
