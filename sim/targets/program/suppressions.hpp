#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/core/result.hpp"
#include "sim/core/shared_array.hpp"

namespace verbstorm::exec {

// Findings that the user knows about. A line is `kind` or `kind:pattern`, where the pattern is a glob for
// part of the message, of the process's name, or of a function, file or library in any of the finding's
// stacks.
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

}  // namespace verbstorm::exec
