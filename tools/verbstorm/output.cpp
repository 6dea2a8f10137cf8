#include "tools/verbstorm/output.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "sim/core/files.hpp"
#include "sim/core/units.hpp"
#include "sim/guest/guest.hpp"
#include "sim/report/formats.hpp"
#include "sim/report/phrases.hpp"
#include "sim/report/story.hpp"
#include "sim/report/text.hpp"

namespace verbstorm::tools {
namespace {

namespace fs = std::filesystem;
using report::folder_name;

bool is_device(const fs::path& file) {
  std::error_code ignored;
  return file.parent_path() == "/dev" || file.parent_path() == "/dev/fd" || fs::is_other(file, ignored);
}

// Left as it is, it would show an earlier command's failures as this one's.
bool is_earlier_report(const fs::path& page) {
  std::error_code ignored;
  return fs::is_regular_file(page, ignored) && ::access(page.c_str(), R_OK | W_OK) == 0 &&
         report::is_report_page(read_file(page));
}

cli::Command::Take take_path(fs::path& path) {
  return [&path](const std::string& value) {
    if (value.empty()) throw BadInput("the path is empty");
    path = value;
  };
}

}  // namespace

void say(const std::string& line) {
  fmt::print(stderr, "verbstorm: {}\n", report::printable(line));
}

bool has_scenario_extension(const fs::path& file) {
  const std::string extension = file.extension();
  return equal_ignoring_case(extension, ".yaml") || equal_ignoring_case(extension, ".yml");
}

ExitStatus exit_status(std::span<const RunResult> results) {
  const auto any = [&](Verdict verdict) {
    return std::ranges::count(results, verdict, &RunResult::verdict) > 0;
  };
  if (any(Verdict::fail)) return ExitStatus::finding;
  if (any(Verdict::error)) return ExitStatus::rig_broke;
  return any(Verdict::skip) && !any(Verdict::pass) ? ExitStatus::cannot_run : ExitStatus::passed;
}

Output::~Output() {
  std::error_code not_empty;
  for (auto folder = made_.rbegin(); folder != made_.rend(); ++folder) fs::remove(*folder, not_empty);
}

void Output::add_options(cli::Command& command) {
  add_campaign_options(command);
  command.flag("--trace", "Save the story and the Perfetto trace of runs that pass, too", keep_traces_);
}

void Output::add_campaign_options(cli::Command& command) {
  command.option("--out", "DIR", "Where findings are saved (default: out)", [this](const std::string& value) {
    take_path(folder_)(value);
    folder_chosen_ = true;
  });
  command.option("--json", "FILE", "Also write the results as JSON", take_path(json_file_));
  command.option("--junit", "FILE", "Also write the results as JUnit XML", take_path(junit_file_));
}

void Output::relocate(const std::string& subfolder, const std::string& suffix) {
  folder_ /= subfolder;
  for (fs::path* file : {&json_file_, &junit_file_}) {
    if (file->has_filename() && !is_device(*file)) {
      file->replace_filename(file->stem().string() + suffix + file->extension().string());
    }
  }
}

void Output::prepare() {
  try {
    require_writable(folder_);
  } catch (const BadInput& refusal) {
    if (folder_chosen_) throw;
    if (!host::inside_guest()) {
      throw BadInput(fmt::format("{}; choose another folder for findings with --out", refusal.what()));
    }
    // Under `verbstorm vm` the current folder is read-only, and the story is printed all the same.
    folder_ = "/tmp" / folder_;
  }
  for (const fs::path& file : {json_file_, junit_file_}) {
    if (file.empty() || is_device(file)) continue;
    std::error_code ignored;
    if (!file.has_filename() || fs::is_directory(file, ignored)) {
      throw BadInput(fmt::format("cannot write {}: it is a folder", file.string()));
    }
    // As in `run --junit *.yaml`.
    if (has_scenario_extension(file) && fs::exists(file, ignored)) {
      throw BadInput(fmt::format("the report would replace {}; give --json or --junit a name of its own",
                                 file.string()));
    }
    require_writable(file.has_parent_path() ? file.parent_path() : ".");
  }
  if (!json_file_.empty() && json_file_ == junit_file_ && !is_device(json_file_)) {
    throw BadInput(fmt::format("--json and --junit both name {}", json_file_.string()));
  }
}

void Output::discard_earlier_reports() const {
  for (const fs::path& file : {json_file_, junit_file_}) {
    std::error_code ignored;
    if (!is_device(file) && fs::is_regular_file(file, ignored)) fs::remove(fs::canonical(file), ignored);
  }
}

std::vector<fs::path> Output::folders_for_guest() {
  std::vector<fs::path> folders{fs::absolute(folder_)};
  for (const fs::path& file : {json_file_, junit_file_}) {
    if (!file.empty() && !is_device(file)) folders.push_back(fs::absolute(file).parent_path());
  }
  for (fs::path& folder : folders) {
    fs::path so_far;
    for (const fs::path& part : folder) {
      std::error_code failure;
      so_far /= part;
      if (fs::create_directory(so_far, failure)) made_.push_back(so_far);
      if (failure) throw BadInput(fmt::format("cannot make {}: {}", so_far.string(), failure.message()));
    }
    folder = fs::canonical(folder);
  }
  std::ranges::sort(folders);
  folders.erase(std::unique(folders.begin(), folders.end()), folders.end());
  return folders;
}

fs::path Output::folder_of_part() const {
  return part_.empty() ? folder_ : folder_ / folder_name(part_);
}

fs::path Output::folder_for(const std::string& scenario) const {
  const std::string name = folder_name(scenario.substr(scenario.starts_with(part_) ? part_.size() : 0));
  fs::path folder = folder_of_part() / name;
  for (int number = 2; saved_.contains(folder); ++number)
    folder = folder_of_part() / fmt::format("{}-{}", name, number);
  return folder;
}

void Output::add(RunResult result, Print when) {
  if (!result.scenario.starts_with(part_)) result.scenario = part_ + " " + result.scenario;
  if (when == Print::always || (when == Print::unless_passed && result.verdict != Verdict::pass)) {
    const bool is_story = result.verdict == Verdict::fail;
    const char* gap = after_story_ || (is_story && printed_) ? "\n" : "";
    print(gap + report::story(result, report::style_for(descriptor_)));
    printed_ = true;
    after_story_ = is_story;
  }
  const bool worth_keeping = result.verdict == Verdict::fail ||
                             (folder_chosen_ && !result.findings.empty()) ||
                             (result.verdict == Verdict::error && !result.trace.empty());
  if (worth_keeping || (keep_traces_ && result.verdict != Verdict::skip)) save(result);
  if (result.findings.empty()) result.trace = std::vector<TraceLine>();  // A sweep has thousands of these.
  results_.push_back(std::move(result));
}

int Output::finish(const std::string& json) {
  if (!json_file_.empty()) write_file(json_file_, json.empty() ? report::to_json(results_) : json);
  if (!junit_file_.empty()) write_file(junit_file_, report::to_junit(results_));
  if (results_.size() > 1 && json.empty()) print(fmt::format("\n{}\n", report::tally(results_)));
  const fs::path page = folder_ / "report.html";
  if (!saved_.empty() || is_earlier_report(page)) write_file(page, report::to_html(results_));
  if (!saved_.empty()) print(fmt::format("  report: {}\n", report::printable(page.string())));
  return static_cast<int>(exit_status(results_));
}

void Output::print(const std::string& text) const {
  std::FILE* stream = descriptor_ == 1 ? stdout : stderr;
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

void Output::save(const RunResult& result) {
  const fs::path folder = folder_for(result.scenario);
  saved_.insert(folder);
  write_file(folder / "story.txt", report::full_story(result));
  write_file(folder / "trace.json", report::to_perfetto(result));
}

}  // namespace verbstorm::tools
