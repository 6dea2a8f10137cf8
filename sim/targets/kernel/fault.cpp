#include "sim/targets/kernel/fault.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "sim/core/units.hpp"
#include "sim/faults/catalogue.hpp"
#include "sim/faults/names.hpp"
#include "sim/targets/kernel/points.hpp"

namespace verbstorm::kernel {
namespace {

using namespace std::string_view_literals;
using faults::BadFault;

// A call of rdma-core's that takes every action.
constexpr const char* any_call = "rdma_connect";

const PointInfo& first_point(std::string_view word) {
  return all_points()[static_cast<std::size_t>(std::countr_zero(find_points(word)))];
}

std::string known_point(const std::string& key, std::string_view word) {
  const PointSet set = find_points(word);
  if (std::has_single_bit(set)) return std::string(first_point(word).name);
  if (set != 0) return std::string(equal_ignoring_case(word, "any") ? "any" : first_point(word).alias);
  std::vector<std::string_view> names;
  for (const PointInfo& point : all_points()) names.push_back(point.name);
  const auto likely = closest(word, names);
  throw BadFault(key, fmt::format("\"{}\" is no fault point in the kernel; {}", word,
                                  likely ? fmt::format("did you mean {}?", *likely)
                                         : "name an rdma_ or ib_ function, a CM event, completion or alloc"));
}

std::string plain_name(const std::string& key, std::string_view word) {
  const auto plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  if (word.empty() || word.size() >= VS_NAME_SIZE || !std::ranges::all_of(word, plain))
    throw BadFault(key, fmt::format("{} takes a plain name, not \"{}\"", key, word));
  return std::string(word);
}

bool is_key(const std::string& given, std::initializer_list<std::string_view> keys) {
  return std::ranges::any_of(keys, [&](std::string_view key) { return equal_ignoring_case(given, key); });
}

// Takes the keys that are the kernel's own, and returns the rest as any fault would have them.
faults::Fields take_own_fields(const faults::Fields& fields, Fault& fault) {
  faults::Fields rest;
  for (const auto& [key, untrimmed] : fields) {
    const std::string_view value = trim(untrimmed);
    const auto set = [&key = key](std::string& field, std::string name) {
      if (!std::exchange(field, std::move(name)).empty()) throw BadFault(key, key + " is given twice");
    };
    if (is_key(key, {"at"})) {
      set(fault.at, known_point(key, value));
    } else if (is_key(key, {"module"})) {
      set(fault.module, plain_name(key, module_name(value)));
    } else if (is_key(key, {"in"})) {
      set(fault.function, plain_name(key, value));
    } else if (is_key(key, {"step"})) {
      set(fault.step, plain_name(key, value));
    } else if (is_key(key, {"hold", "until", "hold.until"})) {
      set(fault.until,
          equal_ignoring_case(value, timeout_word) ? std::string(timeout_word) : known_point(key, value));
      rest.emplace_back(key, any_call);
    } else if (is_key(key, {"signal"})) {
      if (!is_key(std::string(value), {"true", "yes", "on", "INT", "SIGINT"}))
        throw BadFault(key, "signal can only be true: it sends SIGINT");
      fault.signal = true;
    } else if (is_key(key, {"drop", "crash", "process", "posted"})) {
      throw BadFault(key, fmt::format("a kernel module cannot have a fault with {}", key));
    } else {
      rest.emplace_back(key, untrimmed);
    }
  }
  return rest;
}

// Refuses what the common grammar takes and the kernel cannot do.
struct Limits {
  const Fault& fault;

  void operator()(const faults::Fail& /*fail*/) const {
    if (fault.at == "any") throw BadFault("fail", "calls fail in different ways, so name one instead of any");
    if (first_point(fault.at).usual_error == 0)
      throw BadFault("fail", fault.at + " has no way to report a failure; use delay or hold");
  }
  void operator()(const faults::BecomeEvent& become) const {
    const auto possible = faults::own_errors(fault.common.at);
    if (std::ranges::find(possible, become.event) != possible.end()) return;
    throw BadFault("become",
                   "in the kernel, ADDR_RESOLVED can become ADDR_ERROR, ROUTE_RESOLVED ROUTE_ERROR, and "
                   "ESTABLISHED REJECTED, UNREACHABLE or CONNECT_ERROR; to remove the device, use raise");
  }
  void operator()(const faults::Hold& hold) const {
    if (fault.until == timeout_word && hold.limit != faults::Hold{}.limit)
      throw BadFault("limit", "hold=timeout ends by itself, and takes no limit");
  }
  void operator()(const faults::RaiseEvent& raise) const {
    if (raise.event != RDMA_CM_EVENT_DEVICE_REMOVAL) (*this)(faults::RaiseAsync{});
  }
  void operator()(const faults::RaiseAsync& /*raise*/) const {
    throw BadFault("raise", "in the kernel, raise takes QP_ERROR or DEVICE_REMOVAL");
  }
  void operator()(const auto& /*action*/) const {}
};

struct Strike {
  vs_action action = VS_FAIL;
  int value = 0;
  int status = 0;
  Duration time{};
  std::string effect;
};

// What core/cma.c gives with each. 28 is a rejection by the peer's owner.
int usual_status(rdma_cm_event_type event) {
  if (event == RDMA_CM_EVENT_REJECTED) return 28;
  return event == RDMA_CM_EVENT_CONNECT_ERROR ? -EINVAL : -ETIMEDOUT;
}

struct Striker {
  const Fault& fault;

  Strike operator()(const faults::Fail& fail) const {
    return {VS_FAIL, fail.error, 0, {}, "fails with " + errno_name(fail.error)};
  }
  Strike operator()(const faults::BecomeEvent& become) const {
    return {VS_BECOME,
            become.event,
            become.status.value_or(usual_status(become.event)),
            {},
            fmt::format("becomes {}", faults::name(become.event))};
  }
  // The kernel numbers its statuses as rdma-core does.
  Strike operator()(const faults::BecomeStatus& become) const {
    return {VS_BECOME, become.status, 0, {}, fmt::format("becomes {}", faults::name(become.status))};
  }
  Strike operator()(const faults::Delay& delay) const {
    if (fault.signal) return {.action = VS_SIGNAL, .effect = "the command gets SIGINT"};
    return {VS_DELAY, 0, 0, delay.time, "held for " + format_duration(delay.time)};
  }
  Strike operator()(const faults::DelayAfter& delay) const {
    return {VS_DELAY_AFTER, 0, 0, delay.time, fmt::format("held for {} after", format_duration(delay.time))};
  }
  Strike operator()(const faults::Hold& hold) const {
    if (fault.until == timeout_word) return {.action = VS_HOLD_TIMEOUT, .effect = "held past a timeout"};
    return {VS_HOLD, 0, 0, hold.limit, "held until " + fault.until};
  }
  Strike operator()(const faults::RaiseEvent& /*removal*/) const {
    return {.action = VS_REQUEST, .effect = "its device is removed"};
  }
  Strike operator()(const faults::Outage& outage) const {
    return {VS_REQUEST,
            outage.after == Duration::zero() ? 1 : 0,
            0,
            {},
            faults::to_string(faults::Action(outage))};
  }
  Strike operator()(const auto& /*qp_error*/) const {
    return {.action = VS_BREAK_QP, .effect = "its QP fails"};
  }
};

}  // namespace

std::string module_name(std::string_view word) {
  std::string name(word);
  std::ranges::replace(name, '-', '_');
  return name;
}

Fault parse_fault(const faults::Fields& fields) {
  Fault fault;
  faults::Fields rest = take_own_fields(fields, fault);
  const auto has = [&](std::initializer_list<std::string_view> keys) {
    return std::ranges::any_of(rest, [&](const auto& field) { return is_key(field.first, keys); });
  };
  if (fault.at.empty() && (has({"network"}) || fault.signal)) fault.at = "any";
  if (fault.at.empty())
    throw BadFault("", "the fault does not say where; add at: a function, a CM event, completion or alloc");
  const bool acts =
      has({"fail", "become", "delay", "delay_after", "raise", "network"}) || !fault.until.empty();
  if (acts && fault.signal)
    throw BadFault("signal", "a fault has one action, and signal is one; write two faults");
  if (!acts && !fault.signal && std::ranges::all_of(rest, [](const auto& field) {
        return is_key(field.first, {"side", "path", "nth", "since"});
      })) {
    throw BadFault(
        "", "the fault has no action; add fail, become, delay, delay_after, hold, signal, raise or network");
  }
  if (fault.signal) rest.emplace_back("delay", "0");
  const bool is_call = first_point(fault.at).sort < VS_COMPLETION;
  if (is_call && has({"become"}))
    throw BadFault("become",
                   fault.at + " is not an event or a completion, so it cannot become anything; use fail");
  rest.emplace_back("at", is_call ? any_call : fault.at);
  fault.common = faults::parse_fault(rest);
  std::visit(Limits{fault}, fault.common.action);
  return fault;
}

Fault parse_fault(std::string_view spec) {
  return parse_fault(faults::split_fault(spec));
}

std::string to_string(const Fault& fault) {
  faults::Fields fields{
      {"at", fault.at}, {"module", fault.module}, {"in", fault.function}, {"step", fault.step}};
  std::erase_if(fields, [](const auto& field) { return field.second.empty(); });
  for (const auto& field : faults::to_fields(fault.common)) {
    if (field.first == "hold.until") {
      fields.emplace_back("hold", fault.until);
    } else if (field.first == "delay" && fault.signal) {
      fields.emplace_back("signal", "true");
    } else if (field.first != "at") {
      fields.push_back(field);
    }
  }
  return faults::to_string(fields);
}

std::string effect_of(const Fault& fault) {
  return "fault: " + std::visit(Striker{fault}, fault.common.action).effect;
}

std::string arming_line(const Fault& fault) {
  const Strike strike = std::visit(Striker{fault}, fault.common.action);
  const faults::Fault& common = fault.common;
  const auto or_all = [](const std::string& name) { return name.empty() ? "-" : name; };
  // A completion whose queue cannot end in the status is passed over.
  PointSet points = find_points(fault.at);
  if (const auto* become = std::get_if<faults::BecomeStatus>(&common.action)) {
    const auto possible =
        faults::status_replacements(faults::Point::completion(faults::Point::Queue::receive));
    if (std::ranges::find(possible, become->status) == possible.end())
      points &= ~find_points("receive_completion");
  }
  return fmt::format(
      "arm {:x} {} {} {} {} {} {} {} {:d} {} {} {} {} {:x}", points, static_cast<int>(common.side),
      common.path, or_all(fault.module), or_all(fault.function), or_all(fault.step), common.nth.first,
      common.nth.last, common.since_fault, static_cast<int>(strike.action), strike.value, strike.status,
      std::chrono::ceil<std::chrono::milliseconds>(strike.time).count(), find_points(fault.until));
}

}  // namespace verbstorm::kernel
