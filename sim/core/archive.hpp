#pragma once

#include <cereal/archives/binary.hpp>
#include <cereal/types/chrono.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

#include "sim/core/result.hpp"

// Results as bytes, between processes of one build.
namespace verbstorm {

void serialize(auto& archive, Label& label) {
  archive(label.side, label.path);
}
void serialize(auto& archive, ObjectRef& object) {
  archive(object.kind, object.number);
}
void serialize(auto& archive, Frame& frame) {
  archive(frame.function, frame.file, frame.line, frame.module, frame.offset, frame.home);
}
void serialize(auto& archive, TitledStack& stack) {
  archive(stack.title, stack.frames);
}
void serialize(auto& archive, TraceLine& line) {
  archive(line.kind, line.text, line.objects, line.remark, line.time, line.task, line.task_name, line.label,
          line.process);
}
void serialize(auto& archive, Finding& finding) {
  archive(finding.kind, finding.message, finding.severity, finding.objects, finding.details, finding.stacks,
          finding.time, finding.task, finding.task_name, finding.trace_position, finding.process,
          finding.site, finding.revises);
}
void serialize(auto& archive, RunResult& result) {
  archive(result.scenario, result.backend, result.device, result.kernel, result.defect, result.seed,
          result.verdict, result.reason, result.faults_fired, result.trace_hash, result.seconds,
          result.findings, result.trace);
}

template <typename... Values>
std::string encode(const Values&... values) {
  std::ostringstream bytes;
  cereal::BinaryOutputArchive{bytes}(values...);
  return std::move(bytes).str();
}

}  // namespace verbstorm
