#include "sim/checks/inspection.hpp"

#include <unistd.h>

#include <algorithm>

namespace verbstorm::checks {

std::string Records::who(TaskId task) const {
  return fmt::format("\"{}\"", environment.task_name(task));
}

void Records::add_stacks(Finding& finding, const Object& object) {
  if (object.destroyed.stack) {
    const char* verb = object.ref.kind == ObjectKind::event ? "acknowledged" : "destroyed";
    finding.stacks.push_back({fmt::format("{} was {}{} at", object, object.dead() ? "" : "being ", verb),
                              symbolise(*object.destroyed.stack)});
  }
  if (object.made.stack) {
    const bool fetched = object.ref.kind == ObjectKind::event;
    const char* verb = fetched ? "fetched" : object.owner == Owner::unknown ? "first seen" : "made";
    finding.stacks.push_back({fmt::format("{} was {} at", object, verb), symbolise(*object.made.stack)});
  }
}

void Records::revise(std::string_view kind, const void* site, Severity severity) const {
  if (options.refusals == Severity::error) return;  // Then nothing was ever in doubt.
  recorder.report({.kind = std::string(kind),
                   .severity = severity,
                   .site = reinterpret_cast<std::uintptr_t>(site),
                   .revises = true});
}

std::string seconds(Time time) {
  const auto milliseconds = std::chrono::duration_cast<std::chrono::milliseconds>(time).count();
  return fmt::format("{}.{:03} s", milliseconds / 1000, milliseconds % 1000);
}

std::string list(std::span<Object* const> objects) {
  const std::size_t named = objects.size() <= 4 ? objects.size() : 3;
  std::string text;
  for (std::size_t index = 0; index < named; ++index) {
    if (index > 0) text += index + 1 == objects.size() ? " and " : ", ";
    text += to_string(objects[index]->ref);
  }
  return named < objects.size() ? fmt::format("{} and {} more", text, objects.size() - named) : text;
}

int process_id(const Environment& environment) {
  return environment.threaded() ? ::getpid() : 0;
}

CallRecord Inspection::call_record() const {
  CallRecord now{call.op, open.task, records.environment.now(), call.site};
  if (records.recorder.tracing()) now.stack = std::make_unique<RawStack>(capture_stack(call.site));
  return now;
}

void Inspection::stop_use_of_destroyed(const Object& object, const Object* through) {
  const std::string route = through != nullptr ? fmt::format(" through {}", *through) : "";
  if (!object.dead()) {
    return stop("use-after-destroy", {&object, through}, "{} used {}{} while {} was destroying it", call.op,
                object, route, records.who(object.destroyed.task));
  }
  stop("use-after-destroy", {&object, through}, "{} used {}{}, which {} destroyed at {}", call.op, object,
       route, records.who(object.destroyed.task), seconds(object.destroyed.time));
}

void Inspection::retract_oversteps() {
  for (const auto& [kind, site] : records.oversteps) {
    if (site == call.site) records.revise(kind, site, Severity::warning);
  }
  std::erase_if(records.oversteps, [&](const auto& each) { return each.second == call.site; });
}

bool Inspection::emit(Severity severity, std::string_view kind, Objects objects, fmt::string_view format,
                      fmt::format_args values) {
  const std::pair place{kind, call.site};
  if (std::ranges::find(records.reported, place) != records.reported.end()) return false;
  records.reported.push_back(place);
  Finding finding{.kind = std::string(kind), .message = fmt::vformat(format, values), .severity = severity};
  finding.site = reinterpret_cast<std::uintptr_t>(call.site);
  if (records.recorder.tracing())
    finding.stacks.push_back({"called at", symbolise(capture_stack(call.site))});
  for (const Object* object : objects) {
    if (object == nullptr) continue;
    finding.objects.push_back(object->about ? object->about : object->ref);
    Records::add_stacks(finding, *object);
  }
  records.recorder.report(std::move(finding));
  return true;
}

fmt::appender NameFormatter::format(const Object& object, fmt::format_context& context) {
  if (object.about) return fmt::format_to(context.out(), "an event of {}", to_string(object.about));
  return fmt::format_to(context.out(), "{}", to_string(object.ref));
}

fmt::appender NameFormatter::format(Op op, fmt::format_context& context) {
  return fmt::format_to(context.out(), "{}", name(op));
}

}  // namespace verbstorm::checks
