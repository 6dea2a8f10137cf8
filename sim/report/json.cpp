#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>

#include "sim/report/formats.hpp"
#include "sim/report/phrases.hpp"
#include "sim/report/text.hpp"

namespace verbstorm::report {
namespace {

using Json = nlohmann::ordered_json;

// JSON must be UTF-8, and a file name or a program's output need not be.
std::string dump(const Json& value, int indent) {
  return value.dump(indent, ' ', true, Json::error_handler_t::replace);
}

std::vector<std::string> names_of(const std::vector<ObjectRef>& objects) {
  std::vector<std::string> names;
  names.reserve(objects.size());
  for (const ObjectRef object : objects) names.push_back(to_string(object));
  return names;
}

void set_if_any(Json& object, const char* key, const std::string& value) {
  if (!value.empty()) object[key] = value;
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
  // Apart, so that a run that passed has no findings.
  json["findings"] = Json::array();
  json["warnings"] = Json::array();
  for (const Finding& finding : result.findings) {
    json[finding.severity == Severity::error ? "findings" : "warnings"].push_back(finding_json(finding));
  }
  return json;
}

// Trace events, with a track for each task.
class Timeline {
 public:
  explicit Timeline(const RunResult& result) : scenario_(result.scenario) {}

  template <typename Record>
  void add(const Record& record, const std::string& name, std::string_view category, Json arguments) {
    const std::size_t process = track(record.process, record.task, record.task_name);
    // Virtual time often stands still, and a slice needs some width to be seen.
    const Time start = std::max(record.time, last_ + tick);
    last_ = start;
    Json event = head("X", name, process, record.task);
    event["cat"] = category;
    event["ts"] = std::chrono::duration<double, std::micro>(start).count();
    event["dur"] = std::chrono::duration<double, std::micro>(tick).count() * 0.9;
    event["args"] = std::move(arguments);
    write(event);
  }

  [[nodiscard]] std::string text() const {
    return R"({"displayTimeUnit":"ms","traceEvents":[)" + events_ + "\n]}\n";
  }

 private:
  static constexpr Duration tick{100};

  static Json head(const char* phase, const std::string& name, std::size_t process, TaskId task) {
    Json event;
    event["ph"] = phase;
    event["name"] = name;
    event["pid"] = process;
    event["tid"] = process * 100'000 + task;  // Thread ids are not scoped by process.
    return event;
  }

  std::size_t track(const std::string& process, TaskId task, const std::string& task_name) {
    const auto name_it = [&](const char* what, const std::string& name, std::size_t number) {
      Json event = head("M", what, number, task);
      event["args"]["name"] = name;
      write(event);
    };
    const auto [known, new_process] = processes_.try_emplace(process, processes_.size() + 1);
    if (new_process) name_it("process_name", process.empty() ? scenario_ : process, known->second);
    if (tasks_.try_emplace({known->second, task}).second) name_it("thread_name", task_name, known->second);
    return known->second;
  }

  void write(const Json& event) { events_ += (events_.empty() ? "\n" : ",\n") + dump(event, -1); }

  std::string scenario_;
  std::string events_;
  Time last_ = -tick;
  std::map<std::string, std::size_t> processes_;
  std::map<std::pair<std::size_t, TaskId>, bool> tasks_;
};

}  // namespace

std::string to_json(std::span<const RunResult> results) {
  Json json;
  json["version"] = 1;
  Json& all = json["results"] = Json::array();
  for (const RunResult& result : results) all.push_back(result_json(result));
  return dump(json, 2) + '\n';
}

std::string to_perfetto(const RunResult& result) {
  Timeline timeline(result);
  std::multimap<std::size_t, const Finding*> findings;
  for (const Finding& finding : result.findings) {
    findings.emplace(std::min(finding.trace_position, result.trace.size()), &finding);
  }
  for (std::size_t index = 0; index <= result.trace.size(); ++index) {
    for (auto [each, end] = findings.equal_range(index); each != end; ++each) {
      const Finding& finding = *each->second;
      Json arguments;
      arguments["message"] = finding.message;
      set_if_any(arguments, "location", source_of(finding));
      timeline.add(finding, fmt::format("{}: {}", name(finding.severity), finding.kind), "finding",
                   arguments);
    }
    if (index == result.trace.size()) break;
    const TraceLine& line = result.trace[index];
    Json arguments = Json::object();
    set_if_any(arguments, "remark", line.remark);
    set_if_any(arguments, "side", std::string(name(line.label.side)));
    if (line.label.path >= 0) arguments["path"] = line.label.path;
    timeline.add(line, line.text, name(line.kind), std::move(arguments));
  }
  return timeline.text();
}

}  // namespace verbstorm::report
