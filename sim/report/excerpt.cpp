#include "sim/report/excerpt.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>

#include "sim/core/ops.hpp"
#include "sim/report/phrases.hpp"
#include "sim/report/text.hpp"

namespace verbstorm::report {
namespace {

using TaskKey = std::pair<std::string_view, TaskId>;

template <typename Record>
TaskKey task_of(const Record& record) {
  return {record.process, record.task};
}

template <typename Range, typename Value>
bool contains(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

std::string_view first_word(std::string_view text) {
  return text.substr(0, text.find(' '));
}

// Bookkeeping calls tell a reader nothing, unless the finding is about them.
bool is_routine(const TraceLine& line) {
  constexpr std::string_view calls[] = {"rdma_ack_cm_event", "ibv_ack_cq_events", "ibv_req_notify_cq",
                                        "ibv_query_device",  "ibv_query_port",    "ibv_query_qp",
                                        "ibv_query_gid",     "ibv_query_pkey",    "rdma_init_qp_attr"};
  return line.remark.empty() && contains(calls, first_word(line.text));
}

// Picks lines in order of importance until the rows run out.
class Picker {
 public:
  Picker(std::span<const TraceLine> trace, const TraceLine* offending, const Finding& finding,
         std::size_t rows, std::size_t columns)
      : trace_(trace), offending_(offending), rows_(rows), columns_(columns), tasks_{task_of(finding)} {}

  enum class Need : std::uint8_t { essential, if_room };

  // Takes the last `most` lines that match, counting a task's repeats of one line once.
  template <typename Match>
  void latest(std::size_t most, Need need, Match match) {
    const TraceLine* previous = nullptr;
    for (std::size_t index = trace_.size(); index-- > 0 && most > 0;) {
      const TraceLine& line = trace_[index];
      if (&line == offending_ || !match(line)) continue;
      const bool repeat = previous != nullptr && task_of(*previous) == task_of(line) &&
                          previous->text == line.text && previous->remark == line.remark;
      previous = &line;
      if (!repeat && take(index, need)) --most;
    }
  }

  template <typename Match>
  void earliest(Match match) {
    const auto found = std::ranges::find_if(trace_, match);
    if (found != trace_.end() && &*found != offending_)
      take(static_cast<std::size_t>(found - trace_.begin()), Need::essential);
  }

  [[nodiscard]] const std::set<std::size_t>& picked() const { return picked_; }
  // Most important first.
  [[nodiscard]] const std::vector<TaskKey>& tasks() const { return tasks_; }

 private:
  bool take(std::size_t index, Need need) {
    if (picked_.contains(index) || picked_.size() >= rows_) return true;
    const TraceLine& line = trace_[index];
    if (line.kind != TraceKind::step && !contains(tasks_, task_of(line))) {
      if (need == Need::if_room && tasks_.size() >= columns_) return false;
      tasks_.push_back(task_of(line));
    }
    picked_.insert(index);
    return true;
  }

  std::span<const TraceLine> trace_;
  const TraceLine* offending_;  // It has a row of its own.
  std::size_t rows_;
  std::size_t columns_;
  std::vector<TaskKey> tasks_;
  std::set<std::size_t> picked_;
};

// The connections that the finding's objects, or its task's last calls, were part of.
std::vector<ObjectRef> related_objects(std::span<const TraceLine> trace, const Finding& finding) {
  constexpr std::size_t most = 3;
  const auto of_a_connection = [](ObjectRef object) {
    return object.kind == ObjectKind::id || object.kind == ObjectKind::qp;
  };
  const auto named = [&](ObjectRef object) { return contains(finding.objects, object); };
  std::vector<ObjectRef> related;
  int own_lines = 4;
  for (auto line = trace.rbegin(); line != trace.rend() && related.size() < most; ++line) {
    if (line->process != finding.process || line->objects.empty()) continue;
    const bool own = line->task == finding.task && own_lines-- > 0;
    if (!own && std::ranges::none_of(line->objects, named)) continue;
    for (const ObjectRef object : line->objects) {
      if (of_a_connection(object) && !contains(related, object)) related.push_back(object);
    }
  }
  return related;
}

void pick(Picker& picker, std::span<const TraceLine> trace, const Finding& finding) {
  using enum Picker::Need;
  const auto touches = [&](const TraceLine& line, std::span<const ObjectRef> objects) {
    return line.process == finding.process &&
           std::ranges::find_first_of(line.objects, objects) != line.objects.end();
  };
  const auto control = [](const TraceLine& line) {
    return line.kind != TraceKind::data && !is_routine(line);
  };
  const auto own = [&](const TraceLine& line) { return task_of(line) == task_of(finding); };
  const auto involved = [&](const TraceLine& line) { return contains(picker.tasks(), task_of(line)); };
  const auto is = [](TraceKind kind) { return [kind](const TraceLine& line) { return line.kind == kind; }; };
  const std::span<const ObjectRef> main =
      std::span(finding.objects).first(std::min<std::size_t>(finding.objects.size(), 3));
  const std::vector<ObjectRef> related = related_objects(trace, finding);

  for (const ObjectRef& object : main) {
    picker.latest(1, essential,
                  [&](const TraceLine& line) { return control(line) && touches(line, {&object, 1}); });
  }
  picker.latest(3, essential, is(TraceKind::fault));
  for (const ObjectRef& object : main) {
    picker.earliest([&](const TraceLine& line) { return touches(line, {&object, 1}); });
  }
  picker.latest(2, essential, is(TraceKind::step));
  picker.latest(main.empty() ? 4 : 2, essential,
                [&](const TraceLine& line) { return own(line) && !is_routine(line); });
  picker.latest(3, if_room,
                [&](const TraceLine& line) { return line.kind == TraceKind::note && involved(line); });
  picker.latest(4, if_room, [&](const TraceLine& line) { return control(line) && touches(line, main); });
  picker.latest(3, if_room,
                [&](const TraceLine& line) { return !line.remark.empty() && !is(TraceKind::fault)(line); });
  picker.latest(3, if_room,
                [&](const TraceLine& line) { return is(TraceKind::event)(line) && touches(line, related); });
  picker.latest(3, if_room,
                [&](const TraceLine& line) { return is(TraceKind::data)(line) && touches(line, main); });
  picker.latest(main.empty() ? 8 : 3, if_room, is(TraceKind::note));
  picker.latest(4, if_room, [&](const TraceLine& line) { return control(line) && touches(line, related); });
  picker.latest(4, essential, is(TraceKind::step));
  picker.latest(6, if_room, is(TraceKind::fault));
  if (main.empty()) picker.latest(8, if_room, control);
}

// The call that the finding's message begins with, if that is the last thing its task did.
const TraceLine* offending_line(std::span<const TraceLine> trace, const Finding& finding) {
  const auto last = std::find_if(trace.rbegin(), trace.rend(),
                                 [&](const TraceLine& line) { return task_of(line) == task_of(finding); });
  const bool is_call =
      last != trace.rend() && (last->kind == TraceKind::call || last->kind == TraceKind::data);
  return is_call && first_word(last->text) == first_word(finding.message) ? &*last : nullptr;
}

Excerpt::Row last_row(const Finding& finding, const TraceLine* offending, std::size_t column) {
  Excerpt::Row row{TraceKind::call, finding.time, column, std::string(first_word(finding.message)), "", true};
  if (offending != nullptr) {
    row.text = printable(offending->text);
  } else if (!contains(op_names, row.text)) {
    row.kind = TraceKind::note;
    row.text = printable(title(finding));
  } else if (!finding.objects.empty()) {
    row.text += " " + to_string(finding.objects.front());
  }
  return row;
}

// Headings that would read the same gain their task's number.
void tell_apart(std::vector<std::string>& headings, std::span<const TaskKey> tasks) {
  const std::vector<std::string> names = headings;
  for (std::size_t column = 0; column < names.size(); ++column) {
    if (std::ranges::count(names, names[column]) > 1)
      headings[column] += fmt::format(" #{}", tasks[column].second);
  }
}

}  // namespace

Excerpt excerpt(const RunResult& result, const Finding& finding, std::size_t most_rows,
                std::size_t most_columns) {
  const auto trace = std::span(result.trace).first(std::min(finding.trace_position, result.trace.size()));
  const TraceLine* offending = offending_line(trace, finding);
  Picker picker(trace, offending, finding, most_rows - 1, most_columns);
  pick(picker, trace, finding);
  if (picker.picked().empty()) return {};

  Excerpt told;
  std::vector<TaskKey> shown;
  const bool crowded = picker.tasks().size() > most_columns;
  const auto favoured = std::span(picker.tasks()).first(crowded ? most_columns - 1 : picker.tasks().size());
  const auto column_of = [&](const auto& record) {
    if (!contains(favoured, task_of(record))) return favoured.size();
    if (!contains(shown, task_of(record))) {
      shown.push_back(task_of(record));
      told.columns.push_back(printable(task_title(record.process, record.task_name)));
    }
    return static_cast<std::size_t>(std::ranges::find(shown, task_of(record)) - shown.begin());
  };
  for (const std::size_t index : picker.picked()) {
    const TraceLine& line = trace[index];
    const std::size_t column = line.kind == TraceKind::step ? 0 : column_of(line);
    told.rows.push_back({line.kind, line.time, column, printable(line.text), printable(line.remark)});
  }
  told.rows.push_back(last_row(finding, offending, column_of(finding)));
  tell_apart(told.columns, shown);
  if (crowded) told.columns.emplace_back("other tasks");
  return told;
}

}  // namespace verbstorm::report
