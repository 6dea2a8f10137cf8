#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sim/core/result.hpp"
#include "sim/core/shared_array.hpp"

namespace verbstorm::exec {

// Findings that the user knows about. A line is `kind` or `kind:pattern`, where the pattern is a glob for
// part of the message, of the process's name, or of a function, file or library in any of the finding's
// stacks. One that begins with @ is for the whole of the finding's own place, as suppression_for() gives it.
class Suppressions {
 public:
  // Throws BadInput, with the file's name and the line.
  void add(std::string_view bytes, const std::string& file_name);

  // As they were given, so that a saved finding can hide the same.
  [[nodiscard]] std::vector<std::string> lines() const;

  // Removes the findings that match.
  void apply(std::vector<Finding>& findings);
  // A line for each entry: how many findings it has hidden.
  [[nodiscard]] std::vector<std::string> usage() const;

 private:
  struct Entry {
    std::string origin;  // "known.supp:3"
    std::string line;
    std::string kind;
    std::string pattern;
    // A search hides findings in processes of its own.
    std::shared_ptr<SharedArray<std::atomic<std::size_t>>> hits =
        std::make_shared<SharedArray<std::atomic<std::size_t>>>(1);
  };
  std::vector<Entry> entries_;
};

// A line that hides this finding after the code around it has moved, and as little else as can be.
std::string suppression_for(const Finding& finding);

// Adds to `file` those lines of `found` that it lacks, and returns how many. Either may be missing.
std::size_t merge_suppressions(const std::filesystem::path& found, const std::filesystem::path& file);

}  // namespace verbstorm::exec
