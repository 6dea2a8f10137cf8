#pragma once

#include <string>
#include <vector>

#include "sim/core/result.hpp"

namespace verbstorm::report {

// The few lines of a trace that explain a finding, sorted into a column for each task. Its text is printable.
struct Excerpt {
  struct Row {
    TraceKind kind = TraceKind::call;
    Time time{};
    std::size_t column = 0;  // A step has none, and says 0.
    std::string text;
    std::string remark;
    bool here = false;  // The finding itself, which is the last row.
  };
  std::vector<std::string> columns;  // Namesakes end in their task's number: "client: connect #4".
  std::vector<Row> rows;
};

// Tasks beyond `most_columns` share the last. Empty if nothing led up to the finding.
Excerpt excerpt(const RunResult& result, const Finding& finding, std::size_t most_rows,
                std::size_t most_columns);

}  // namespace verbstorm::report
