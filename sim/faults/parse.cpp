#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "sim/core/units.hpp"
#include "sim/faults/catalogue.hpp"
#include "sim/faults/fault.hpp"
#include "sim/faults/names.hpp"

namespace verbstorm::faults {
namespace {

using namespace std::string_view_literals;

constexpr std::array action_keys = {"fail"sv, "become"sv, "delay"sv,   "delay_after"sv, "hold.until"sv,
                                    "drop"sv, "raise"sv,  "network"sv, "crash"sv};
constexpr std::array known_keys = {"at"sv,          "side"sv,       "path"sv,       "process"sv, "nth"sv,
                                   "fail"sv,        "posted"sv,     "become"sv,     "status"sv,  "delay"sv,
                                   "delay_after"sv, "hold.until"sv, "hold.limit"sv, "drop"sv,    "raise"sv,
                                   "network"sv,     "percent"sv,    "for"sv,        "times"sv,   "after"sv,
                                   "crash"sv,       "since"sv};
constexpr std::string_view the_actions =
    "fail, become, delay, delay_after, hold, drop, raise, network or crash";

BadInput unknown(std::string_view what, std::string_view word, std::span<const std::string_view> candidates,
                 std::string_view otherwise) {
  const auto likely = closest(word, candidates);
  return BadInput(fmt::format("unknown {} \"{}\"; {}", what, word,
                              likely ? fmt::format("did you mean {}?", *likely) : std::string(otherwise)));
}

template <typename Value>
void add_names(std::vector<std::string_view>& names, std::span<const Value> values) {
  for (const Value value : values) names.push_back(name(value));
}

std::string_view without_prefix(std::string_view word) {
  for (const auto prefix : {"RDMA_CM_EVENT_"sv, "IBV_WC_"sv, "IBV_EVENT_"sv}) {
    if (equal_ignoring_case(word.substr(0, prefix.size()), prefix)) return word.substr(prefix.size());
  }
  return word;
}

Point parse_point(std::string_view word) {
  if (const auto point = find_point(word)) return *point;
  if (find_async_event(word)) {
    throw BadInput(
        fmt::format("{} is an asynchronous event, which is no fault point; to cause one, use raise", word));
  }
  std::vector<std::string_view> names;
  add_names(names, all_points());
  throw unknown("fault point", without_prefix(word), names,
                "name an rdma-core function, a CM event, completion or alloc");
}

Side parse_side(std::string_view word) {
  if (equal_ignoring_case(word, "client")) return Side::client;
  if (equal_ignoring_case(word, "server")) return Side::server;
  throw unknown("side", word, std::array{"client"sv, "server"sv}, "it is client or server");
}

std::uint32_t parse_count(std::string_view text) {
  return static_cast<std::uint32_t>(parse_integer(trim(text), 0, Range::endless - 1));
}

Range parse_range(std::string_view text) try {
  const std::size_t dots = text.find("..");
  const std::uint32_t first = parse_count(text.substr(0, dots));
  if (dots == std::string_view::npos) return {first, first};
  const std::string_view last = trim(text.substr(dots + 2));
  return {first, last.empty() ? Range::endless : parse_count(last)};
} catch (const BadInput&) {
  throw BadInput(fmt::format("nth is a count from 1, written 2, 2..4 or 2.., not \"{}\"", text));
}

// An event's status is a reject reason, or a negative errno.
int parse_status(std::string_view text) {
  const std::string_view word = text.substr(text.starts_with('-') ? 1 : 0);
  if (!word.empty() && std::isalpha(static_cast<unsigned char>(word.front())) != 0) return -parse_errno(word);
  return static_cast<int>(parse_integer(text, -4095, 65535));
}

Action parse_become(std::string_view word, Point at) {
  if (const auto event = find_cm_event(word)) return BecomeEvent{*event, {}};
  if (const auto status = find_status(word)) return BecomeStatus{*status};
  if (find_async_event(word)) throw BadInput(fmt::format("{} is an asynchronous event; use raise", word));
  std::vector<std::string_view> names;
  add_names(names, event_replacements(at));
  add_names(names, status_replacements(at));
  throw unknown("event or completion status", without_prefix(word), names,
                names.empty() ? fmt::format("{} cannot become anything; use fail", name(at))
                              : fmt::format("{} can become {}", name(at), fmt::join(names, ", ")));
}

Action parse_raise(std::string_view word) {
  if (equal_ignoring_case(word, qp_error_name)) return RaiseQpError{};
  if (const auto event = find_cm_event(word)) return RaiseEvent{*event, {}};
  if (const auto event = find_async_event(word)) return RaiseAsync{*event};
  std::vector<std::string_view> names{qp_error_name};
  add_names(names, raisable_cm_events());
  add_names(names, raisable_async_events());
  throw unknown("event", without_prefix(word), names, fmt::format("raise takes {}", fmt::join(names, ", ")));
}

Action parse_hold(std::string_view until) {
  Hold hold{};
  hold.until = parse_point(until);
  return hold;
}

Action parse_outage(std::string_view word) {
  std::vector<std::string_view> names;
  for (const auto kind : {Outage::Kind::down, Outage::Kind::loss, Outage::Kind::no_route}) {
    if (equal_ignoring_case(word, name(kind))) return Outage{kind};
    names.push_back(name(kind));
  }
  throw unknown("outage", word, names,
                "network takes down, loss or no_route, and a link flaps with network=down,for=100ms,times=5");
}

Action parse_crash(std::string_view word) try {
  if (equal_ignoring_case(word, "silent")) return Crash{true};
  return parse_switch(word) ? Crash{} : throw BadInput("");
} catch (const BadInput&) {
  throw BadInput(fmt::format("crash is true or silent, not \"{}\"", word));
}

Action parse_action(std::string_view key, std::string_view value, Point at) {
  if (key == "fail") return Fail{parse_errno(value)};
  if (key == "become") return parse_become(value, at);
  if (key == "delay") return Delay{parse_duration(value)};
  if (key == "delay_after") return DelayAfter{parse_duration(value)};
  if (key == "hold.until") return parse_hold(value);
  if (key == "raise") return parse_raise(value);
  if (key == "network") return parse_outage(value);
  if (key == "crash") return parse_crash(value);
  if (!parse_switch(value)) throw BadInput("drop can only be true; to keep the event, remove the fault");
  return Drop{};
}

// The fields of one fault, each known and given once.
class Reader {
 public:
  explicit Reader(const Fields& fields) {
    for (const auto& [given, value] : fields) {
      const std::string_view key = canonical(given);
      if (find(key) != nullptr) throw BadFault(given, fmt::format("{} is given twice", given));
      entries_.push_back({key, given, trim(value)});
    }
  }

  // Calls `take` with the value, if there is one, and blames the key for what it throws.
  template <typename Take>
  void read(std::string_view key, Take take) const {
    const Entry* entry = find(key);
    if (entry == nullptr) return;
    try {
      if (entry->value.empty()) throw BadInput(fmt::format("{} needs a value", entry->given));
      take(entry->value);
    } catch (const BadInput& error) {
      throw BadFault(std::string(entry->given), error.what());
    }
  }

  [[nodiscard]] bool has(std::string_view key) const { return find(key) != nullptr; }

  [[nodiscard]] std::string_view action_key() const {
    const Entry* action = nullptr;
    for (const Entry& entry : entries_) {
      if (std::ranges::find(action_keys, entry.key) == action_keys.end()) continue;
      if (action != nullptr) {
        throw BadFault(std::string(entry.given),
                       fmt::format("a fault has one action, and this has both {} and {}; write two faults",
                                   action->given, entry.given));
      }
      action = &entry;
    }
    if (action != nullptr) return action->key;
    if (const Entry* limit = find("hold.limit")) {
      throw BadFault(std::string(limit->given), "hold needs until: the call that ends the hold");
    }
    throw BadFault("", fmt::format("the fault has no action; add {}", the_actions));
  }

 private:
  struct Entry {
    std::string_view key;
    std::string_view given;
    std::string_view value;
  };

  static std::string_view canonical(const std::string& given) {
    const auto is_given = [&](std::string_view key) { return equal_ignoring_case(key, given); };
    if (is_given("hold") || is_given("until")) return "hold.until";
    if (is_given("limit")) return "hold.limit";
    if (const auto* known = std::ranges::find_if(known_keys, is_given); known != known_keys.end())
      return *known;
    std::vector<std::string_view> candidates(known_keys.begin(), known_keys.end());
    candidates.emplace_back("hold");
    const std::string all =
        fmt::format("a fault has at, side, path, process, nth and one of {}", the_actions);
    throw BadFault(given, unknown("key", given, candidates, all).what());
  }

  [[nodiscard]] const Entry* find(std::string_view key) const {
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    return found == entries_.end() ? nullptr : &*found;
  }

  std::vector<Entry> entries_;
};

template <typename Wanted>
Wanted& action_as(Fault& fault, const char* complaint) {
  if (auto* action = std::get_if<Wanted>(&fault.action)) return *action;
  throw BadInput(complaint);
}

void read_outage(const Reader& reader, Fault& fault) {
  const auto outage = [&]() -> Outage& {
    return action_as<Outage>(fault, "percent, for and times go with network");
  };
  reader.read("percent", [&](auto value) {
    outage().percent = static_cast<int>(
        parse_integer(trim(value.substr(0, value.size() - (value.ends_with('%') ? 1 : 0))), 1, 100));
  });
  reader.read("for", [&](auto value) { outage().length = parse_duration(value); });
  reader.read("times", [&](auto value) { outage().times = parse_count(value); });
  reader.read("after", [&](auto value) {
    auto* crash = std::get_if<Crash>(&fault.action);
    (crash != nullptr ? crash->after : action_as<Outage>(fault, "after goes with network or crash").after) =
        parse_duration(value);
  });
}

void read_details(const Reader& reader, Fault& fault) {
  read_outage(reader, fault);
  reader.read("since", [&](auto value) {
    if (!equal_ignoring_case(value, "fault")) throw BadInput("since can only be fault");
    fault.since_fault = true;
  });
  reader.read("posted", [&](auto value) {
    action_as<Fail>(fault, "posted goes with fail").posted = parse_count(value);
  });
  reader.read("hold.limit", [&](auto value) {
    action_as<Hold>(fault, "limit goes with hold").limit = parse_duration(value);
  });
  reader.read("status", [&](auto value) {
    auto* raise = std::get_if<RaiseEvent>(&fault.action);
    auto& status =
        raise != nullptr
            ? raise->status
            : action_as<BecomeEvent>(fault, "status goes with become or raise of a CM event").status;
    status = parse_status(value);
  });
}

// Splits at the commas that are outside braces.
std::vector<std::string_view> split_items(std::string_view text) {
  std::vector<std::string_view> items;
  std::size_t start = 0;
  bool inside = false;
  for (std::size_t index = 0; index <= text.size(); ++index) {
    if (index == text.size() || (text[index] == ',' && !inside)) {
      if (const auto item = trim(text.substr(start, index - start)); !item.empty()) items.push_back(item);
      start = index + 1;
    } else if (text[index] == '{' || text[index] == '}') {
      inside = text[index] == '{';
    }
  }
  return items;
}

void add_fields(Fields& fields, const std::string& parent, std::string_view text) {
  for (const std::string_view item : split_items(text)) {
    const std::size_t equals = item.find_first_of("=:");
    const std::string key = parent + std::string(trim(item.substr(0, equals)));
    if (equals == std::string_view::npos) {
      if (!equal_ignoring_case(key, "drop") && !equal_ignoring_case(key, "crash")) {
        throw BadFault(key, fmt::format("\"{}\" is not key=value; a fault reads like "
                                        "at=rdma_resolve_route,nth=2,fail=ENETUNREACH",
                                        item));
      }
      fields.emplace_back(key, "true");
      continue;
    }
    const std::string_view value = trim(item.substr(equals + 1));
    if (parent.empty() && value.starts_with('{') && value.ends_with('}')) {
      add_fields(fields, key + ".", value.substr(1, value.size() - 2));
    } else {
      fields.emplace_back(key, value);
    }
  }
}

}  // namespace

Fault parse_fault(const Fields& fields) {
  const Reader reader(fields);
  if (!reader.has("at") && !reader.has("network") && !reader.has("crash")) {
    throw BadFault("", "the fault does not say where; add at: a function, a CM event, completion or alloc");
  }
  Fault fault{Point::start()};
  reader.read("at", [&](auto value) { fault.at = parse_point(value); });
  reader.read("side", [&](auto value) { fault.side = parse_side(value); });
  reader.read("path", [&](auto value) { fault.path = static_cast<int>(parse_integer(value, 0, 65535)); });
  reader.read("process", [&](auto value) { fault.process = value; });
  reader.read("nth", [&](auto value) { fault.nth = parse_range(value); });
  const std::string_view key = reader.action_key();
  reader.read(key, [&](auto value) { fault.action = parse_action(key, value, fault.at); });
  read_details(reader, fault);
  validate(fault);
  return fault;
}

Fields split_fault(std::string_view spec) {
  Fields fields;
  add_fields(fields, "", spec);
  return fields;
}

Fault parse_fault(std::string_view spec) {
  return parse_fault(split_fault(spec));
}

}  // namespace verbstorm::faults
