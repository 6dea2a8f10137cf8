// Validating and printing faults. Reading them is in parse.cpp.
#include "sim/faults/fault.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sim/core/units.hpp"
#include "sim/faults/catalogue.hpp"
#include "sim/faults/names.hpp"

namespace verbstorm::faults {
namespace {

template <typename Value>
bool holds(std::span<const Value> values, Value value) {
  return std::ranges::find(values, value) != values.end();
}

template <typename Value>
std::string names_of(std::span<const Value> values) {
  std::string text;
  for (const Value value : values) text += fmt::format("{}{}", text.empty() ? "" : ", ", name(value));
  return text;
}

bool is_delivery(Point point) {
  return point.kind == Point::Kind::event || point.kind == Point::Kind::completion;
}

struct Validator {
  Point at;

  void operator()(const Fail& fail) const {
    if (is_delivery(at)) {
      throw BadFault("fail", fmt::format("{} is not a call, so it cannot fail; use become", name(at)));
    }
    if (at.kind == Point::Kind::start || at.kind == Point::Kind::any_call)
      throw BadFault("fail",
                     fmt::format("calls fail in different ways, so name one instead of {}", name(at)));
    if (!can_fail(at)) {
      throw BadFault("fail", fmt::format("{} has no way to report a failure; use delay or hold", name(at)));
    }
    if (fail.error <= 0) throw BadFault("fail", "fail needs an errno, such as ENOMEM");
    if (fail.posted > 0 && !is_post(at)) {
      throw BadFault("posted", "posted applies only to ibv_post_send, ibv_post_recv and ibv_post_srq_recv");
    }
  }
  void operator()(const BecomeEvent& become) const {
    if (!holds(event_replacements(at), become.event)) refuse_become(name(become.event));
  }
  void operator()(const BecomeStatus& become) const {
    if (!holds(status_replacements(at), become.status)) refuse_become(name(become.status));
  }
  void operator()(const Delay& delay) const { require_time("delay", delay.time); }
  void operator()(const DelayAfter& delay) const { require_time("delay_after", delay.time); }
  void operator()(const Hold& hold) const { require_time("hold.limit", hold.limit); }
  void operator()(const Drop& /*drop*/) const {
    if (at.kind == Point::Kind::event) return;
    throw BadFault("drop", fmt::format("only a CM event can be dropped; for {} use {} or delay", name(at),
                                       is_delivery(at) ? "become" : "fail"));
  }
  void operator()(const RaiseQpError& /*raise*/) const { require_connection(); }
  void operator()(const RaiseAsync& raise) const {
    require_connection();
    if (holds(raisable_async_events(), raise.event)) return;
    throw BadFault("raise", fmt::format("{} cannot be raised; these can: {}", name(raise.event),
                                        names_of(raisable_async_events())));
  }
  void operator()(const RaiseEvent& raise) const {
    require_connection();
    if (holds(raisable_cm_events(), raise.event)) return;
    throw BadFault("raise", fmt::format("{} never comes unprompted, so use become; these CM events do: {}",
                                        name(raise.event), names_of(raisable_cm_events())));
  }
  void operator()(const Outage& outage) const {
    require_time("after", outage.after);
    if (outage.length != never) require_time("for", outage.length);
    if (outage.length == Duration::zero()) throw BadFault("for", "an outage of no length changes nothing");
    if (outage.percent < 1 || outage.percent > 100) throw BadFault("percent", "percent is from 1 to 100");
    if (outage.percent != 100 && outage.kind != Outage::Kind::loss)
      throw BadFault("percent", "percent goes with network=loss");
    if (outage.times < 1 || outage.times > 100) throw BadFault("times", "times is from 1 to 100");
    if (outage.times > 1 && outage.length == never)
      throw BadFault("times", "an outage can only come again if it ends; add for, as in for=100ms");
  }
  void operator()(const Crash& crash) const { require_time("after", crash.after); }

  [[noreturn]] void refuse_become(std::string_view wanted) const {
    if (!is_delivery(at)) {
      throw BadFault("become",
                     fmt::format("{} is not an event or a completion, so it cannot become {}; use fail",
                                 name(at), wanted));
    }
    const std::string possible = names_of(event_replacements(at)) + names_of(status_replacements(at));
    throw BadFault("become", fmt::format("no transport gives {} in place of {}; it can become {}", wanted,
                                         name(at), possible.empty() ? "nothing else" : possible));
  }
  static void require_time(const char* key, Duration time) {
    if (time < Duration::zero() || time > std::chrono::hours(24 * 365)) {
      throw BadFault(key, fmt::format("{} must be between 0 and a year", key));
    }
  }
  void require_connection() const {
    if (can_raise(at)) return;
    throw BadFault("raise",
                   fmt::format("{} leaves no id or QP to raise anything on; use a CM event, completion "
                               "or a call such as ibv_post_send",
                               name(at)));
  }
};

struct Printer {
  Fields& fields;

  void add(const char* key, std::string_view value) const { fields.emplace_back(key, value); }
  void add_status(std::optional<int> status) const {
    if (!status) return;
    const std::string error = errno_name(*status);
    add("status", *status < 0 && error.starts_with('E') ? "-" + error : std::to_string(*status));
  }

  void operator()(const Fail& fail) const {
    add("fail", errno_name(fail.error));
    if (fail.posted > 0) add("posted", std::to_string(fail.posted));
  }
  void operator()(const BecomeEvent& become) const {
    add("become", name(become.event));
    add_status(become.status);
  }
  void operator()(const BecomeStatus& become) const { add("become", name(become.status)); }
  void operator()(const Delay& delay) const { add("delay", format_duration(delay.time)); }
  void operator()(const DelayAfter& delay) const { add("delay_after", format_duration(delay.time)); }
  void operator()(const Hold& hold) const {
    add("hold.until", name(hold.until));
    if (hold.limit != Hold{}.limit) add("hold.limit", format_duration(hold.limit));
  }
  void operator()(const Drop& /*drop*/) const { add("drop", "true"); }
  void operator()(const RaiseQpError& /*raise*/) const { add("raise", qp_error_name); }
  void operator()(const RaiseAsync& raise) const { add("raise", name(raise.event)); }
  void operator()(const RaiseEvent& raise) const {
    add("raise", name(raise.event));
    add_status(raise.status);
  }
  void operator()(const Outage& outage) const {
    add("network", name(outage.kind));
    if (outage.percent != 100) add("percent", std::to_string(outage.percent));
    if (outage.length != never) add("for", format_duration(outage.length));
    if (outage.times != 1) add("times", std::to_string(outage.times));
    if (outage.after != Duration::zero()) add("after", format_duration(outage.after));
  }
  void operator()(const Crash& crash) const {
    add("crash", crash.silent ? "silent" : "true");
    if (crash.after != Duration::zero()) add("after", format_duration(crash.after));
  }
};

std::string range_text(Range range) {
  if (range.first == range.last) return std::to_string(range.first);
  if (range.last == Range::endless) return fmt::format("{}..", range.first);
  return fmt::format("{}..{}", range.first, range.last);
}

}  // namespace

bool only_delays(const Action& action) {
  return std::holds_alternative<Delay>(action) || std::holds_alternative<DelayAfter>(action) ||
         std::holds_alternative<Hold>(action);
}

Duration longest_wait(const Action& action) {
  if (const auto* delay = std::get_if<Delay>(&action)) return delay->time;
  if (const auto* delay = std::get_if<DelayAfter>(&action)) return delay->time;
  return std::get<Hold>(action).limit;
}

bool comes_from_outside(const Action& action) {
  return std::holds_alternative<Outage>(action) || std::holds_alternative<Crash>(action);
}

std::vector<OutageChange> changes_of(const Outage& outage) {
  std::vector<OutageChange> changes{{Duration::zero(), true}};
  while (outage.length != never && changes.size() < 2 * std::size_t{outage.times})
    changes.push_back({changes.back().offset + outage.length, !changes.back().begins});
  return changes;
}

void require_no_program(const Fault& fault) {
  if (!fault.process.empty()) throw BadFault("process", "'process' is for verbstorm exec; use 'side'");
  if (comes_from_outside(fault.action)) {
    const char* key = std::holds_alternative<Crash>(fault.action) ? "crash" : "network";
    throw BadFault(key, fmt::format("'{}' is for verbstorm exec; a scenario has steps for that", key));
  }
  if (fault.at == Point::any_call()) throw BadFault("at", "'any' is for verbstorm exec; name a call");
  if (fault.since_fault) throw BadFault("since", "'since' is for verbstorm exec; use the step 'inject'");
}

void validate(const Fault& fault) {
  if (fault.at == Point::start() && !comes_from_outside(fault.action))
    throw BadFault("at", "only network and crash go with start; for the first call, use at=any");
  if (fault.at == Point::start() && (fault.nth != Range{} || fault.since_fault))
    throw BadFault(fault.since_fault ? "since" : "nth", "a process starts only once");
  if (fault.nth.first == 0) throw BadFault("nth", "nth counts from 1");
  if (fault.nth.last < fault.nth.first) {
    throw BadFault("nth", fmt::format("the range runs backwards; did you mean {}..{}?", fault.nth.last,
                                      fault.nth.first));
  }
  if (fault.process.find_first_of(",{}") != std::string::npos) {
    throw BadFault("process", "a process is selected by words without commas or braces");
  }
  std::visit(Validator{fault.at}, fault.action);
}

Fields to_fields(const Fault& fault) {
  Fields fields;
  const Printer printer{fields};
  printer.add("at", name(fault.at));
  if (fault.side != Side::none) printer.add("side", verbstorm::name(fault.side));
  if (fault.path >= 0) printer.add("path", std::to_string(fault.path));
  if (!fault.process.empty()) printer.add("process", fault.process);
  if (fault.since_fault) printer.add("since", "fault");
  if (fault.nth != Range{}) printer.add("nth", range_text(fault.nth));
  std::visit(printer, fault.action);
  return fields;
}

std::string to_string(const Fields& fields) {
  std::string text;
  for (const auto& [key, value] : fields) text += fmt::format("{}{}={}", text.empty() ? "" : ",", key, value);
  return text;
}

std::string to_string(const Fault& fault) {
  return to_string(to_fields(fault));
}

std::string to_string(const Action& action) {
  Fields fields;
  std::visit(Printer{fields}, action);
  return to_string(fields);
}

}  // namespace verbstorm::faults
