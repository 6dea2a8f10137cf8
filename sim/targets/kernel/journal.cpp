#include "sim/targets/kernel/journal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "sim/core/units.hpp"
#include "sim/faults/names.hpp"
#include "sim/host/kernel_log.hpp"
#include "sim/targets/kernel/complaint.hpp"
#include "sim/targets/kernel/points.hpp"

namespace verbstorm::kernel {
namespace {

using std::chrono::microseconds;

std::vector<std::string_view> pieces(std::string_view text, char separator) {
  std::vector<std::string_view> all;
  for (std::size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
    end = text.find(separator, start);
    all.push_back(text.substr(start, end - start));
  }
  return all;
}

template <typename Number>
Number number_in(std::string_view text, int base = 10) {
  Number number{};
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

struct Record {
  Time time{};
  TaskId task = 0;
  std::string_view task_name;
  std::string_view kind;  // "log" for a line of the kernel's log.
  std::vector<std::string> fields;

  std::string_view operator[](std::size_t index) const {
    return index < fields.size() ? fields[index] : std::string_view();
  }
};

// The kernel writes a newline, a backslash and any byte beyond ASCII as \x0a and the like.
void add_log_lines(std::vector<Record>& records, Time time, std::string_view escaped) {
  std::string text;
  for (std::size_t at = 0; at < escaped.size(); ++at) {
    const bool is_code = escaped.substr(at).starts_with("\\x") && at + 4 <= escaped.size();
    text += is_code ? static_cast<char>(number_in<int>(escaped.substr(at + 2, 2), 16)) : escaped[at];
    if (is_code) at += 3;
  }
  for (const std::string_view line : pieces(text, '\n')) {
    if (!line.empty()) records.push_back({time, onlooker_task, "kernel", "log", {std::string(line)}});
  }
}

std::vector<Record> records_of(std::string_view journal) {
  std::vector<Record> records;
  std::vector<std::string_view> lines = pieces(journal, '\n');
  lines.pop_back();
  for (const std::string_view line : lines) {
    if (line.starts_with('@')) {
      const std::vector<std::string_view> all = pieces(line.substr(1), '\t');
      if (all.size() < 4) continue;
      records.push_back({microseconds(number_in<std::int64_t>(all[0])),
                         number_in<TaskId>(all[1]),
                         all[2],
                         all[3],
                         {all.begin() + 4, all.end()}});
    } else if (const auto head = pieces(line.substr(0, line.find(';')), ',');
               head.size() >= 4 && line[0] != ' ') {
      add_log_lines(records, microseconds(number_in<std::int64_t>(head[2])), line.substr(line.find(';') + 1));
    }
  }
  return records;
}

std::vector<ObjectRef> objects_in(std::string_view text) {
  std::vector<ObjectRef> objects;
  for (const std::string_view word : pieces(text, ' ')) {
    const std::size_t mark = word.find('#');
    for (const auto kind :
         {ObjectKind::id, ObjectKind::pd, ObjectKind::cq, ObjectKind::qp, ObjectKind::mr, ObjectKind::srq}) {
      if (word.substr(0, mark) == name(kind))
        objects.push_back({kind, number_in<std::uint32_t>(word.substr(mark + 1))});
    }
  }
  return objects;
}

class Reader {
 public:
  explicit Reader(Sources& sources) : sources_(sources) {}

  Story read(std::vector<Record> records) {
    std::ranges::stable_sort(records, {}, &Record::time);
    const auto begin = std::ranges::find_if(records, [](const Record& record) {
      return record.kind == "begin" || (record.kind == "log" && record[0] == begin_mark);
    });
    story_.began = begin != records.end();
    start_ = story_.began ? begin->time : records.empty() ? Time{} : records.front().time;
    for (const Record& record : records) take(record);
    if (!report_.empty()) {
      Finding complaint = read_complaint(report_, sources_);
      Finding& place = story_.findings[complaint_];
      complaint.time = place.time;
      complaint.trace_position = place.trace_position;
      place = std::move(complaint);
    }
    // Two such findings would otherwise count as one cause, whatever had led to each.
    for (Finding& finding : story_.findings) {
      if (!first_struck_.empty() &&
          (finding.stacks.empty() || culprit(finding.stacks.front().frames) == nullptr))
        finding.stacks.insert(finding.stacks.begin(), {"the first fault struck at", first_struck_});
    }
    return std::move(story_);
  }

 private:
  void take(const Record& record) {
    const std::string_view kind = record.kind;
    if (kind == "log") return take_log(record);
    if (kind == "call" || kind == "fault") return take_call(record);
    if (kind == "made" || kind == "failed" || kind == "status") return add_to_call(record);
    if (kind == "finding" || kind == "stack" || kind == "frame" || kind == "detail")
      return take_finding(record);
    if (kind == "armed") {
      faults_.push_back(parse_fault(record[0]));
      story_.fired.push_back(false);
    } else if (kind == "step") {
      step_ = record[0];
      add(record, TraceKind::step, std::string(record[0]));
    } else if (kind == "timeout") {
      const Duration length = std::chrono::milliseconds(number_in<std::int64_t>(record[1]));
      add(record, TraceKind::note,
          fmt::format("timed out after {}{}", format_duration(length), source(record[0])));
    } else if (kind == "note" || kind == "state") {
      add({record.time, onlooker_task, "kernel"}, TraceKind::note, std::string(record[0]));
    }
    if (kind == "finish") story_.ended = true;
    if (kind == "broke") story_.broke = record[0];
    if (kind == "unable") story_.unable = record[0];
  }

  TraceLine& add(const Record& record, TraceKind kind, std::string text) {
    return story_.trace.emplace_back(TraceLine{.kind = kind,
                                               .text = std::move(text),
                                               .time = std::max(record.time - start_, Time{}),
                                               .task = record.task,
                                               .task_name = std::string(record.task_name)});
  }

  // From its first complaint on, the log is that complaint's report and its consequences.
  void take_log(const Record& record) {
    if (report_.empty() && host::KernelLog::is_headline(record[0])) {
      complaint_ = story_.findings.size();
      story_.findings.push_back(
          {.time = std::max(record.time - start_, Time{}), .trace_position = story_.trace.size()});
    } else if (report_.empty()) {
      const bool ruler = record[0].starts_with("-----") || record[0].starts_with("=====");
      if (record.time > start_ && !ruler) add(record, TraceKind::note, std::string(record[0]));
      return;
    }
    report_.emplace_back(record[0]);
    add(record, TraceKind::note, std::string(record[0]));
  }

  // " (rtrs.c:282)"
  std::string source(std::string_view site) {
    const std::vector<Frame>& frames = sources_.frames(std::string(site));
    const Frame* own = culprit(frames);
    if (own == nullptr) return "";
    return fmt::format(" ({})",
                       own->file.empty() ? own->function : location(*own).substr(own->file.rfind('/') + 1));
  }

  void take_call(const Record& record) {
    const auto number = number_in<std::size_t>(record[0]);
    if (number >= all_points().size()) return;
    const PointInfo& point = all_points()[number];
    const bool is_fault = record.kind == "fault";
    const TraceKind kind = is_fault                   ? TraceKind::fault
                           : point.sort == VS_CONTROL ? TraceKind::call
                           : point.sort == VS_EVENT   ? TraceKind::event
                                                      : TraceKind::data;
    // A completion that has failed does not say which queue it is from, and is not counted.
    const bool failed = point.sort == VS_COMPLETION && !is_fault && record[5] == "0";
    TraceLine& line = add(
        record, kind,
        fmt::format("{}{}{}", failed ? point.alias : point.name, record[1].empty() ? "" : " ", record[1]));
    last_calls_[record.task] = {story_.trace.size() - 1, line.text.size()};
    if (point.sort != VS_EVENT) line.text += source(record[2]);
    line.objects = objects_in(record[1]);
    line.label = {static_cast<Side>(number_in<int>(record[3])), number_in<int>(record[4])};

    const auto nth = number_in<std::uint32_t>(record[5]);
    const auto flag = [&](char letter) { return record[6].find(letter) != std::string_view::npos; };
    if (is_fault && nth < faults_.size()) {
      line.remark = effect_of(faults_[nth]);
      if (story_.faults_fired == 0) first_struck_ = sources_.frames(std::string(record[2]));
      story_.fired[nth] = true;
      ++story_.faults_fired;
    } else if (const std::optional<Symbol> symbol = parse_symbol(record[2]); symbol && nth > 0) {
      story_.visits.push_back({number, step_, symbol->function(), symbol->offset, nth, flag('s'), flag('f'),
                               flag('h'), line.label.side});
    }
  }

  void add_to_call(const Record& record) {
    const auto last = last_calls_.find(record.task);
    if (last == last_calls_.end()) return;
    TraceLine& line = story_.trace[last->second.index];
    if (record.kind == "made") {
      line.text.insert(last->second.length, fmt::format(" = {}", record[0]));
      for (const ObjectRef made : objects_in(record[0])) line.objects.insert(line.objects.begin(), made);
    } else if (record.kind == "status" && number_in<int>(record[0]) == IBV_WC_WR_FLUSH_ERR) {
      line.text.insert(last->second.length, " flushed");  // Every close has these, so they get no remark.
    } else {
      const int number = number_in<int>(record[0]);
      line.remark =
          record.kind == "failed" ? errno_name(number) : faults::name(static_cast<ibv_wc_status>(number));
    }
  }

  void take_finding(const Record& record) {
    if (record.kind == "finding") {
      last_findings_[record.task] = story_.findings.size();
      story_.findings.push_back({.kind = std::string(record[0]),
                                 .message = std::string(record[1]),
                                 .objects = objects_in(record[2]),
                                 .time = record.time - start_,
                                 .task = record[3].empty() ? record.task : number_in<TaskId>(record[3]),
                                 .task_name = std::string(record[3].empty() ? record.task_name : record[4]),
                                 .trace_position = story_.trace.size()});
      return;
    }
    const auto last = last_findings_.find(record.task);
    if (last == last_findings_.end()) return;
    Finding& finding = story_.findings[last->second];
    if (record.kind == "detail") finding.details.emplace_back(record[0]);
    if (record.kind == "stack") finding.stacks.push_back({std::string(record[0])});
    if (record.kind != "frame" || finding.stacks.empty()) return;
    for (const Frame& frame : sources_.frames(std::string(record[0])))
      finding.stacks.back().frames.push_back(frame);
  }

  struct LastCall {
    std::size_t index = 0;
    std::size_t length = 0;  // Of its text, without the source line.
  };

  std::vector<Fault> faults_;
  Sources& sources_;
  Story story_;
  Time start_{};
  std::string step_;
  std::vector<Frame> first_struck_;
  std::map<TaskId, LastCall> last_calls_;
  std::map<TaskId, std::size_t> last_findings_;
  std::vector<std::string> report_;
  std::size_t complaint_ = 0;
};

}  // namespace

Story read_story(std::string_view journal, Sources& sources) {
  return Reader(sources).read(records_of(journal));
}

bool has_finding(std::string_view journal) {
  return std::ranges::any_of(records_of(journal), [](const Record& record) {
    return (record.kind == "finding" && record[0] != harmless_kind) ||
           (record.kind == "log" && host::KernelLog::is_headline(record[0]));
  });
}

bool has_end(std::string_view journal) {
  return journal.find("\tfinish\n") != std::string_view::npos;
}

}  // namespace verbstorm::kernel
