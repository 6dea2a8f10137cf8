#include <fmt/core.h>

#include <map>
#include <set>

#include "sim/report/formats.hpp"
#include "sim/report/json.hpp"
#include "sim/report/phrases.hpp"
#include "sim/report/text.hpp"

namespace verbstorm::report {
namespace {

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
    if (tasks_.emplace(known->second, task).second) name_it("thread_name", task_name, known->second);
    return known->second;
  }

  void write(const Json& event) { events_ += (events_.empty() ? "\n" : ",\n") + dump(event, -1); }

  std::string scenario_;
  std::string events_;
  Time last_ = -tick;
  std::map<std::string, std::size_t> processes_;
  std::set<std::pair<std::size_t, TaskId>> tasks_;
};

}  // namespace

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
