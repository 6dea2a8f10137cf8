#include "sim/targets/kernel/search/vocabulary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "sim/core/units.hpp"
#include "sim/faults/catalogue.hpp"
#include "sim/faults/names.hpp"
#include "sim/targets/kernel/points.hpp"

namespace verbstorm::kernel {
namespace {

// Of one site in one step. The second has the first to clean up after, and the last has all the others.
constexpr std::size_t first_visits = 2;

const PointInfo& point_of(const Visit& visit) {
  return all_points()[visit.point];
}

bool is_rare(const Visit& visit) {
  return point_of(visit).sort == VS_CONTROL || point_of(visit).sort == VS_EVENT;
}

Fault fault_at(const Visit& visit, const std::string& action) {
  return parse_fault(fmt::format("at={},in={},step={},nth={},{}", point_of(visit).name, visit.function,
                                 visit.step, visit.nth, action));
}

// The rest of a run is the runner's own.
bool takes_faults(const Visit& visit) {
  return visit.step != "end" && visit.step != "recover" && !visit.step.empty() &&
         visit.function.size() < VS_NAME_SIZE;
}

std::vector<Visit> worth_trying(const std::vector<Visit>& visits) {
  std::map<std::tuple<std::string, std::size_t, std::string, std::uint64_t>, std::vector<Visit>> by_site;
  for (const Visit& visit : visits) {
    if (takes_faults(visit))
      by_site[{visit.step, visit.point, visit.function, visit.offset}].push_back(visit);
  }
  std::vector<Visit> chosen;
  for (auto& [site, all] : by_site) {
    std::ranges::sort(all, {}, &Visit::nth);
    for (std::size_t at = 0; at < all.size(); ++at) {
      if (at < first_visits || (at + 1 == all.size() && is_rare(all[at]))) chosen.push_back(all[at]);
    }
  }
  return chosen;
}

template <typename Items>
const auto& any_of(const Items& items, Random& random) {
  return std::data(items)[random.below(static_cast<std::uint32_t>(std::size(items)))];
}

}  // namespace

Vocabulary::Vocabulary(const std::vector<Visit>& visits) {
  for (const Visit& visit : worth_trying(visits)) {
    add_errors(visit);
    if (visit.step == "start") continue;
    add_races(visit);
    if (visit.may_sleep) holdable_.push_back(visit);
    const std::string name(point_of(visit).name);
    if (point_of(visit).sort == VS_CONTROL && point_of(visit).usual_error == 0 &&
        std::ranges::count(clean_up_calls_, name) == 0)
      clean_up_calls_.push_back(name);
  }
}

void Vocabulary::add(const Visit& visit, const std::string& action, bool starts_clean_up) {
  // Allocations are many and much alike, and the calls that a handler makes race with everything.
  const std::string sort =
      fmt::format("{} {} {}", action, action.starts_with("fail") ? point_of(visit).name : "",
                  visit.in_handler && point_of(visit).sort != VS_FREQUENT);
  entries_.push_back({fault_at(visit, action), sort, starts_clean_up});
}

void Vocabulary::add_errors(const Visit& visit) {
  const PointInfo& point = point_of(visit);
  if (point.sort == VS_EVENT) {
    for (const rdma_cm_event_type event : faults::own_errors(faults::find_point(point.name).value())) {
      if (visit.may_fail && (visit.side != Side::server || event != RDMA_CM_EVENT_CONNECT_ERROR))
        add(visit, fmt::format("become={}", faults::name(event)), true);
    }
  } else if (visit.may_fail && point.sort == VS_COMPLETION) {
    add(visit, visit.point == VS_send_completion ? "become=RETRY_EXC_ERR" : "become=LOC_PROT_ERR");
  } else if (visit.may_fail) {
    add(visit, "fail=" + errno_name(point.usual_error), point.sort == VS_CONTROL && visit.step != "start");
  }
}

void Vocabulary::add_races(const Visit& visit) {
  const bool setting_up = visit.step == "connect" || visit.step == "reconnect";
  const bool is_event = point_of(visit).sort == VS_EVENT;
  // A task that the step is waiting for, and not the step's own.
  if (is_rare(visit) && visit.in_handler) add(visit, "hold=timeout");
  if (is_rare(visit) && visit.in_handler && setting_up) add(visit, "signal=true", is_event);
  if (is_event || (visit.point == VS_ib_post_send && visit.step == "io")) {
    add(visit, "raise=DEVICE_REMOVAL");
    add(visit, "network=down,for=10s");
  }
}

std::vector<Faults> Vocabulary::sweep() const {
  std::vector<Faults> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_) all.push_back({entry.fault});
  for (const Entry& entry : entries_) {
    if (entry.starts_clean_up && entry.fault.step == "connect")
      all.push_back({entry.fault, parse_fault("at=any,since=fault,nth=1..3,delay=1s")});
  }
  return all;
}

std::vector<Faults> Vocabulary::tour(std::uint64_t seed) const {
  // Two clean runs differ in a few passages. Drawing by name keeps that from changing the order of the rest.
  const auto lot = [seed](const std::string& name) { return mix(seed, std::hash<std::string>()(name)); };
  std::map<std::string, std::vector<const Entry*>> by_sort;
  for (const Entry& entry : entries_) by_sort[entry.sort].push_back(&entry);
  // A sort's turns come at the square root of its size, so the large ones neither starve nor drown the rest.
  std::vector<std::pair<double, const Entry*>> turns;
  for (auto& [sort, entries] : by_sort) {
    std::ranges::sort(entries, {}, [&](const Entry* entry) { return lot(to_string(entry->fault)); });
    const double gap = 1 / std::sqrt(static_cast<double>(entries.size()));
    for (double turn = gap * static_cast<double>(lot(sort) % 1000) / 1000; const Entry* entry : entries)
      turns.emplace_back(std::exchange(turn, turn + gap), entry);
  }
  std::ranges::stable_sort(turns, {}, &std::pair<double, const Entry*>::first);
  std::vector<Faults> all;
  all.reserve(turns.size());
  for (const auto& [turn, entry] : turns) all.push_back({entry->fault});
  return all;
}

Fault Vocabulary::draw_hold(Random& random, bool since_fault) const {
  // As the modules see time: about a context switch, a tear-down, and a few heartbeats.
  constexpr std::array actions{"delay=100ms",    "delay=2s",       "delay=2s",
                               "delay_after=2s", "delay_after=2s", "hold=timeout",
                               "hold=timeout",   "hold=timeout",   "delay=35s"};
  const char* action = any_of(actions, random);
  if (!since_fault && !holdable_.empty()) return fault_at(any_of(holdable_, random), action);
  const std::string point = clean_up_calls_.empty() || random.one_in(3) ? "any"
                            : random.one_in(6)                          ? "DISCONNECTED"
                                                                        : any_of(clean_up_calls_, random);
  return parse_fault(fmt::format("at={},{}nth={},{}", point, since_fault ? "since=fault," : "",
                                 1 + random.below(point == "any" ? 8 : 3), action));
}

Faults Vocabulary::draw(Random& random) const {
  if (entries_.empty() || random.one_in(5)) return {draw_hold(random, false)};
  // Of two entries, the one that leads further.
  const auto some_fault = [&] {
    const Entry& one = any_of(entries_, random);
    const Entry& other = any_of(entries_, random);
    Fault fault = (one.fault.at == "alloc" ? other : one).fault;
    if (auto* outage = std::get_if<faults::Outage>(&fault.common.action)) {
      using enum faults::Outage::Kind;
      outage->kind = any_of(std::array{down, loss, no_route}, random);
      outage->length = std::chrono::seconds(any_of(std::array{1, 10, 40}, random));
    }
    return fault;
  };
  Faults faults{some_fault()};
  if (random.one_in(3)) {
    Fault& second = faults.emplace_back(some_fault());
    second.step.clear();
    second.common.since_fault = true;
    second.common.nth = {};
  }
  if (faults.size() == 1 || random.one_in(3)) faults.push_back(draw_hold(random, !random.one_in(4)));
  return faults;
}

}  // namespace verbstorm::kernel
