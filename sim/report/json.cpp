#include "sim/report/json.hpp"

#include <fmt/core.h>

#include "sim/report/formats.hpp"
#include "sim/report/phrases.hpp"
#include "sim/report/text.hpp"

namespace verbstorm::report {
namespace {

std::vector<std::string> names_of(const std::vector<ObjectRef>& objects) {
  std::vector<std::string> names;
  names.reserve(objects.size());
  for (const ObjectRef object : objects) names.push_back(to_string(object));
  return names;
}

Json stack_json(const TitledStack& stack) {
  Json json;
  json["title"] = stack.title;
  Json& frames = json["frames"] = Json::array();
  for (const Frame& frame : stack.frames) {
    Json& each = frames.emplace_back();
    each["function"] = frame.function;
    each["location"] = location(frame);
  }
  return json;
}

Json finding_json(const Finding& finding) {
  Json json;
  json["kind"] = finding.kind;
  json["message"] = finding.message;
  json["severity"] = name(finding.severity);
  json["time"] = std::chrono::duration<double>(finding.time).count();
  json["task"] = finding.task_name;
  set_if_any(json, "process", finding.process);
  set_if_any(json, "location", source_of(finding));
  json["objects"] = names_of(finding.objects);
  json["details"] = finding.details;
  Json& stacks = json["stacks"] = Json::array();
  for (const TitledStack& stack : finding.stacks) stacks.push_back(stack_json(stack));
  return json;
}

Json result_json(const RunResult& result) {
  Json json;
  json["scenario"] = result.scenario;
  json["backend"] = result.backend;
  json["device"] = result.device;
  json["seed"] = result.seed;
  json["verdict"] = name(result.verdict);
  json["faults_fired"] = result.faults_fired;
  json["trace_hash"] = fmt::format("{:016x}", result.trace_hash);  // Many readers round numbers to 53 bits.
  json["seconds"] = result.seconds;
  set_if_any(json, "defect", result.defect);
  set_if_any(json, "reason", result.reason);
  set_if_any(json, "replay", result.replay);
  set_if_any(json, "rerun", result.rerun);
  set_if_any(json, "same_cause_as", result.same_cause_as);
  if (result.reproduced) json["reproduced"] = *result.reproduced;
  // Apart, so that a run that passed has no findings.
  json["findings"] = Json::array();
  json["warnings"] = Json::array();
  for (const Finding& finding : result.findings) {
    json[finding.severity == Severity::error ? "findings" : "warnings"].push_back(finding_json(finding));
  }
  return json;
}

}  // namespace

std::string to_json(std::span<const RunResult> results) {
  Json json;
  json["version"] = 1;
  const Origin from = origin(results);
  json["verbstorm"] = from.version;
  json["kernel"] = from.kernel;
  json["date"] = from.date;
  Json& all = json["results"] = Json::array();
  for (const RunResult& result : results) all.push_back(result_json(result));
  return dump(json, 2) + '\n';
}

}  // namespace verbstorm::report
