#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sim/core/stack.hpp"
#include "sim/core/types.hpp"

// What a run leaves behind: plain values, which the reports render.
namespace verbstorm {

enum class TraceKind : std::uint8_t {
  call,   // A control-path call into rdma-core.
  data,   // A post, a completion or a CQ event.
  event,  // A CM or asynchronous event reached the program.
  fault,  // A fault fired.
  note,   // The stack's own words: a state change, a timeout.
  step,   // A scenario step began.
};

struct TraceLine {
  TraceKind kind = TraceKind::call;
  std::string text;                // "rdma_create_qp id#1 pd#1"
  std::vector<ObjectRef> objects;  // Those touched, the main one first.
  std::string remark;              // "fault: held for 3 s", "EBUSY"
  // The recorder fills in the rest.
  Time time{};
  TaskId task = 0;
  std::string task_name;
  Label label;
  std::string process;  // Under exec: "rping[2]".
};

enum class Severity : std::uint8_t { error, warning };

struct TitledStack {
  std::string title;  // "called at", "pd#1 was made at", "pd#1 was destroyed at"
  std::vector<Frame> frames;
};

struct Finding {
  std::string kind;     // Stable and public: "use-after-destroy".
  std::string message;  // One line.
  Severity severity = Severity::error;
  std::vector<ObjectRef> objects;    // The story is told around these.
  std::vector<std::string> details;  // Further lines: who waits for what, a sanitizer's report.
  std::vector<TitledStack> stacks;   // The offending call first.
  // The recorder fills in the rest.
  Time time{};
  TaskId task = 0;
  std::string task_name;
  std::size_t trace_position = 0;  // How many trace lines came before it.
  std::string process;
  // Where in the code, even when no stack is kept. It means the same in every fork of a process. 0 if
  // unknown.
  std::uint64_t site = 0;
  // It is no finding itself, but gives its severity to the earlier one of its kind and site.
  bool revises = false;
};

enum class Verdict : std::uint8_t { pass, fail, skip, error };

struct RunResult {
  std::string scenario;
  std::string backend;  // "sim", "rxe", "siw"
  std::string device;   // What was really used: "sim-strict", or the real devices' names.
  std::string kernel;   // The release of the one that real devices belonged to.
  std::string defect;
  std::uint64_t seed = 0;
  Verdict verdict = Verdict::pass;
  std::string reason;  // For skip and error.
  std::uint64_t faults_fired = 0;
  std::uint64_t trace_hash = 0;
  double seconds = 0;  // Wall clock.
  std::vector<Finding> findings;
  std::vector<TraceLine> trace;
  std::string replay;  // The path of the replay file, if one was saved.
  std::string rerun;   // A command that repeats the run.
  // A campaign fills these in for a failure.
  std::optional<bool> reproduced;
  std::string same_cause_as;  // The `scenario` of the earlier result that tells the story.
};

// Later calls can show that a mistake was none, or prove one. This settles each severity, and removes the
// revisions.
inline void apply_revisions(std::vector<Finding>& findings) {
  for (const Finding& later : findings) {
    if (!later.revises) continue;
    for (Finding& finding : findings) {
      if (finding.kind == later.kind && finding.site == later.site) finding.severity = later.severity;
    }
  }
  std::erase_if(findings, [](const Finding& finding) { return finding.revises; });
}

// Null if it has none.
inline const Finding* first_error(const RunResult& result) {
  const auto found = std::ranges::find(result.findings, Severity::error, &Finding::severity);
  return found != result.findings.end() ? &*found : nullptr;
}

}  // namespace verbstorm
