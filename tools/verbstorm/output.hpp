#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "sim/core/failure.hpp"
#include "sim/core/result.hpp"
#include "tools/cli/command.hpp"

namespace verbstorm::tools {

// A finding outranks a broken rig. Skips count only when nothing ran.
ExitStatus exit_status(std::span<const RunResult> results);

// A line on standard error, beside the results.
void say(const std::string& line);

bool has_scenario_extension(const std::filesystem::path& file);

// Where a command's results go: the terminal, the output folder, and the JSON and JUnit files.
//   output.add_options(command);  ...  output.prepare();  output.add(result);  return output.finish();
class Output {
 public:
  Output() = default;
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  // --out, --json, --junit and --trace. A campaign does not trace the runs that pass, so it has no --trace.
  void add_options(cli::Command& command);
  void add_campaign_options(cli::Command& command);
  // For one of several processes that were given the same options: out/<subfolder>, results<suffix>.json.
  void relocate(const std::string& subfolder, const std::string& suffix);
  // For one of several campaigns: until the next call, results are saved in a subfolder, and bear its name.
  void begin_part(const std::string& name) { part_ = name; }
  [[nodiscard]] std::filesystem::path folder_of_part() const;
  // Before anything runs: refuses a place that cannot be written. Makes nothing.
  void prepare();
  // Once the work begins: if it is killed, the --json and --junit of an earlier one must not pass for its
  // own.
  void discard_earlier_reports() const;
  // Makes and returns the folders that a guest must be able to write to. Those that stay empty are
  // removed again when this object goes.
  std::vector<std::filesystem::path> folders_for_guest();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  // Where the next add() of a result with this scenario name saves: "out/cq-qp-race", then
  // "out/cq-qp-race-2". A replay file belongs there. Not made until something is written into it.
  [[nodiscard]] std::filesystem::path folder_for(const std::string& scenario) const;

  enum class Print { always, unless_passed, never };
  // Prints the result, and saves its story and its Perfetto trace if it failed or broke part-way. Under --out
  // it also saves one with warnings, and under --trace any that was not skipped.
  void add(RunResult result, Print print = Print::always);
  // Prints a summary of several results, writes the files, and returns the exit status. `json` replaces
  // the usual contents of the JSON file, for a command with a format of its own.
  int finish(const std::string& json = {});

  // For a command whose standard output belongs to the program that it runs.
  void print_to_stderr() { descriptor_ = 2; }

 private:
  void print(const std::string& text) const;
  void save(const RunResult& result);

  std::filesystem::path folder_ = "out";
  std::string part_;
  std::filesystem::path json_file_;
  std::filesystem::path junit_file_;
  bool folder_chosen_ = false;
  bool keep_traces_ = false;
  bool printed_ = false;
  bool after_story_ = false;
  int descriptor_ = 1;
  std::set<std::filesystem::path> saved_;
  std::vector<std::filesystem::path> made_;
  std::vector<RunResult> results_;
};

}  // namespace verbstorm::tools
