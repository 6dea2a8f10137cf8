#pragma once

#include <span>
#include <string>

#include "sim/core/result.hpp"

// The pieces of a report that read the same on a terminal and in a file. None is escaped yet.
namespace verbstorm::report {

std::string clock_text(Time time);                                            // "3.000 s"
std::string title(const Finding& finding);                                    // "use after destroy"
std::string setting(const RunResult& result);                                 // "sim, seed 7"
std::string task_title(const std::string& process, const std::string& task);  // "rping[2]: thread 1"
std::string source_of(const Finding& finding);  // Where the program's own code was; may be empty.
std::string frame_text(const Frame& frame);
// Quoted, if a shell would need that.
std::string shell_word(const std::string& word);
// The same for a file's name, which must not read as an option.
std::string path_word(const std::string& path);
// A command that repeats the run, or empty.
std::string replay_command(const RunResult& result);
// Where a report comes from.
struct Origin {
  std::string version;
  std::string kernel;
  std::string date;  // ISO 8601, in UTC.
  [[nodiscard]] std::string text() const;
};
// The kernel is that of the real devices, or else the one that this process runs on.
Origin origin(const std::string& kernel);
Origin origin(std::span<const RunResult> results);
// "7 passed, 1 failed"
std::string tally(std::span<const RunResult> results);
// The first error, else the first warning, else null.
const Finding* main_finding(const RunResult& result);

// What the folder of a result with this name is called.
std::string folder_name(const std::string& scenario);

}  // namespace verbstorm::report
