#include "sim/targets/program/search/vocabulary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "sim/core/units.hpp"
#include "sim/faults/names.hpp"

namespace verbstorm::exec {
namespace {

using namespace std::chrono_literals;
using faults::Action;
using faults::Crash;
using faults::Fault;
using faults::Outage;
using faults::Point;
using faults::Visit;

// Long enough for every other thread to come to rest, and short of the timeouts that programs usually set.
constexpr Duration short_hold = 400ms;
// Past those timeouts, and the kernel's own.
constexpr Duration long_hold = 100s;

bool on_data_path(Point point) {
  if (point.kind != Point::Kind::call) return point.kind == Point::Kind::completion;
  constexpr std::array ops = {Op::ibv_poll_cq,       Op::ibv_req_notify_cq, Op::ibv_get_cq_event,
                              Op::ibv_ack_cq_events, Op::ibv_start_poll,    Op::ibv_next_poll,
                              Op::ibv_end_poll,      Op::ibv_wr_start,      Op::ibv_wr_complete};
  return faults::is_post(point) || std::ranges::find(ops, point.op()) != ops.end();
}

// A point repeats itself, on the data path most of all. So its first few visits and its last two stand for
// the rest.
std::vector<bool> stand_for_the_rest(std::span<const Visit> visits) {
  std::map<std::tuple<Point::Kind, int, int>, int> later;
  std::vector<bool> chosen(visits.size());
  for (std::size_t index = visits.size(); index-- > 0;) {
    const Visit& visit = visits[index];
    chosen[index] = later[{visit.at.kind, visit.at.code, visit.raise}]++ < (on_data_path(visit.at) ? 1 : 2) ||
                    visit.nth <= (on_data_path(visit.at) ? 3 : 16);
  }
  return chosen;
}

// Whether a connection changes there, or something is about to cross it.
bool touches_network(Point point) {
  constexpr std::array ops = {Op::rdma_resolve_addr, Op::rdma_connect,  Op::rdma_accept,
                              Op::rdma_disconnect,   Op::ibv_post_send, Op::ibv_wr_complete};
  return point.kind != Point::Kind::call || std::ranges::find(ops, point.op()) != ops.end();
}

// The kernel itself ends every other wait, with an error if need be.
bool can_be_lost(Point point) {
  return point == Point::event(RDMA_CM_EVENT_CONNECT_REQUEST) ||
         point == Point::event(RDMA_CM_EVENT_ESTABLISHED) ||
         point == Point::event(RDMA_CM_EVENT_CONNECT_RESPONSE) ||
         point == Point::event(RDMA_CM_EVENT_DISCONNECTED);
}

Fault fault_in(const run::Process& process, std::size_t visit, const Action& action) {
  Fault fault = faults::fault_at(process.visits, visit, action);
  fault.process = process.name;
  return fault;
}

// The call that comes `nth` after the first harm, in each process.
Fault hold_in_clean_up(std::uint32_t nth, Action action) {
  return {.at = Point::any_call(), .nth = {nth, nth}, .action = action, .since_fault = true};
}

template <typename Range>
auto one_of(const Range& values, Random& random) {
  return std::data(values)[random.below(static_cast<std::uint32_t>(std::size(values)))];
}

// From 1 ms to `longest`, with each power of two as likely as the next.
Duration draw_time(Random& random, Duration longest) {
  return std::min<Duration>(
      1ms * (1 << random.below(
                 static_cast<std::uint32_t>(std::bit_width(static_cast<std::uint64_t>(longest / 1ms))) + 1)),
      longest);
}

}  // namespace

Sorts parse_sorts(std::string_view words) {
  Sorts sorts;
  for (const auto part : std::views::split(words, ',')) {
    const std::string_view word = trim({part.begin(), part.end()});
    const auto* found =
        std::ranges::find_if(sort_names, [&](auto each) { return equal_ignoring_case(each, word); });
    if (found == sort_names.end())
      throw BadInput(fmt::format("\"{}\" is not one of {}", word, fmt::join(sort_names, ", ")));
    sorts.set(static_cast<std::size_t>(found - sort_names.begin()));
  }
  if (sorts.none()) throw BadInput(fmt::format("name some of {}", fmt::join(sort_names, ", ")));
  return sorts;
}

Vocabulary::Vocabulary(std::vector<run::Process> processes, const Reach& reach)
    : sorts_(reach.sorts), slow_(reach.slow), can_cut_links_(reach.can_cut_links) {
  for (run::Process& process : processes) {
    if (process.aimed_at) {
      add_errors(process);
      add_events(process);
      add_double_reports(process);
    }
    const std::vector<bool> chosen = stand_for_the_rest(process.visits);
    std::erase_if(process.visits, [&, index = std::size_t{0}](const Visit& visit) mutable {
      return !chosen[index++] || visit.raise != 0;
    });
    add_outside_faults(process);
    if (!process.aimed_at) continue;
    add_holds(process);
    processes_.push_back(process);
  }
  // With no peer, nobody is left to notice a crash.
  if (processes.size() == 1)
    std::erase_if(entries_, [](const Entry& entry) { return entry.sort == Sort::crashes; });
  std::ranges::stable_sort(entries_, {}, &Entry::sort);
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    if (entry.swept) sweep_.push_back(entry.all());
    if (faults::only_delays(entry.fault.action)) continue;
    if (harmful_.empty() || entries_[harmful_.back().back()].sort != entry.sort) harmful_.emplace_back();
    harmful_.back().push_back(index);
  }
  if (has(Sort::timing)) add_pairs();
}

Vocabulary::Faults Vocabulary::Entry::all() const {
  Faults faults = before;
  faults.push_back(fault);
  return faults;
}

void Vocabulary::add(Sort sort, Fault fault, bool swept) {
  if (has(sort) && fault.nth.first > 0) entries_.push_back({sort, std::move(fault), swept});
}

void Vocabulary::add_errors(const run::Process& process) {
  const std::vector<bool> chosen = stand_for_the_rest(process.visits);
  for (std::size_t index = 0; index < process.visits.size(); ++index) {
    const Visit& visit = process.visits[index];
    if (visit.raise != 0) continue;
    // Beyond the visits that were kept, there is no telling how many gets could have failed.
    const bool countable = visit.nth <= 16 || !visit.traits.has(faults::Traits::nonblocking);
    const std::vector<Action> usual = faults::usual_errors(visit);
    for (const Action& action : faults::plausible_actions(visit.at)) {
      const auto* become = std::get_if<faults::BecomeEvent>(&action);
      const auto* fail = std::get_if<faults::Fail>(&action);
      const bool is_usual = std::ranges::count(usual, action) != 0;
      const bool is_error = is_usual || (fail != nullptr && fail->posted == 0) ||
                            std::holds_alternative<faults::BecomeStatus>(action);
      if ((!is_error && become == nullptr) || !faults::is_possible(action, visit.at, visit.traits) ||
          !countable)
        continue;
      if (become != nullptr && Point::event(become->event) == visit.at) continue;
      if (is_usual || chosen[index])
        add(is_error ? Sort::errors : Sort::events, fault_in(process, index, action),
            is_usual && chosen[index]);
    }
  }
}

void Vocabulary::add_events(const run::Process& process) {
  const std::vector<bool> chosen = stand_for_the_rest(process.visits);
  for (std::size_t index = 0; index < process.visits.size(); ++index) {
    const Visit& visit = process.visits[index];
    const bool at_event = visit.at.kind == Point::Kind::event || visit.at == Point::call(Op::rdma_listen);
    if (visit.raise == 0 && can_be_lost(visit.at))
      add(Sort::events, fault_in(process, index, faults::Drop{}), chosen[index]);
    if (visit.raise == 0 || (!chosen[index] && visit.raise > 3)) continue;
    const int swept_raises = slow_ ? (at_event ? 2 : 0) : at_event ? 6 : 3;
    add(Sort::events, fault_in(process, index, faults::usual_raises()[visit.raise - 1U]),
        chosen[index] && visit.raise <= swept_raises);
  }
}

// One failure is often told twice: the QP flushes, and a little later the CM has bad news.
void Vocabulary::add_double_reports(const run::Process& process) {
  std::optional<Fault> flush;
  for (std::size_t index = 0; index < process.visits.size() && has(Sort::events); ++index) {
    const Visit& visit = process.visits[index];
    const bool is_event = visit.at.kind == Point::Kind::event;
    if (visit.raise != 0 && !is_event && !on_data_path(visit.at) &&
        faults::usual_raises()[visit.raise - 1U] == Action{faults::RaiseAsync{IBV_EVENT_QP_FATAL}})
      flush = fault_in(process, index, faults::usual_raises()[visit.raise - 1U]);
    if (!flush || !is_event || visit.raise != 0 || visit.nth > 2) continue;
    for (const Action& error : faults::usual_errors(visit))
      entries_.push_back({Sort::events, fault_in(process, index, error), !slow_, {*flush}});
  }
}

void Vocabulary::add_holds(const run::Process& process) {
  const bool threaded = std::ranges::any_of(
      process.visits, [&](const Visit& visit) { return visit.task != process.visits.front().task; });
  for (std::size_t index = 0; index < process.visits.size(); ++index) {
    const Point point = process.visits[index].at;
    const bool is_call = point.kind == Point::Kind::call;
    // With one thread, to be held after a call is to be held before the next.
    add(Sort::timing, fault_in(process, index, faults::Delay{short_hold}),
        !slow_ || threaded || !is_call || touches_network(point));
    if (is_call && threaded)
      add(Sort::timing, fault_in(process, index, faults::DelayAfter{short_hold}), !slow_);
    if (!slow_ && (!is_call || threaded))
      add(Sort::timing, fault_in(process, index, faults::Delay{long_hold}), !is_call || !on_data_path(point));
  }
}

// A process that is not aimed at only goes away, which is something that its peer has to deal with.
void Vocabulary::add_outside_faults(const run::Process& process) {
  for (std::size_t index = 0; index < process.visits.size(); ++index) {
    const Visit& visit = process.visits[index];
    if (!touches_network(visit.at)) continue;
    const bool at_event = visit.at.kind == Point::Kind::event;
    const bool main_one = visit.nth == 1 && (visit.at == Point::event(RDMA_CM_EVENT_ESTABLISHED) ||
                                             visit.at == Point::call(Op::ibv_post_send));
    add(Sort::crashes, fault_in(process, index, Crash{}), !slow_ || at_event);
    if (!can_cut_links_) continue;
    add(Sort::crashes, fault_in(process, index, Crash{true}), main_one || (!slow_ && at_event));
    if (!process.aimed_at) continue;
    const bool swept = slow_ ? main_one : visit.at.kind == Point::Kind::call;
    add(Sort::network, fault_in(process, index, Outage{}), swept);
    add(Sort::network, fault_in(process, index, Outage{.length = 1s}), swept && !slow_);
    add(Sort::network, fault_in(process, index, Outage{.length = 300ms, .times = 5}), main_one);
    add(Sort::network, fault_in(process, index, Outage{Outage::Kind::loss, 30, 10s}), main_one);
    add(Sort::network, fault_in(process, index, Outage{Outage::Kind::no_route}),
        main_one || visit.at == Point::call(Op::rdma_resolve_addr));
  }
}

// An error, and then a hold at one of the first calls that follow. It takes a second thread to race with
// those.
void Vocabulary::add_pairs() {
  for (const Entry& entry : entries_) {
    const Fault& fault = entry.fault;
    const bool at_call = fault.at.kind == Point::Kind::call;
    if (!entry.swept || !entry.before.empty() || entry.sort > Sort::events ||
        faults::is_silent(fault.action) || fault.nth.first > 2 || (at_call && entry.sort != Sort::errors))
      continue;
    const std::uint32_t most = slow_ ? (fault.at.kind == Point::Kind::event ? 1 : 0) : at_call ? 2 : 4;
    for (std::uint32_t nth = 1; nth <= most; ++nth)
      sweep_.push_back({fault, hold_in_clean_up(slow_ ? 2 : nth, faults::Delay{short_hold})});
  }
}

std::vector<Vocabulary::Faults> Vocabulary::tour(std::uint64_t seed) const {
  std::vector<std::pair<std::uint64_t, const Entry*>> order;
  for (const Entry& entry : entries_) {
    if (entry.swept) order.emplace_back(mix(seed, order.size()), &entry);
  }
  std::ranges::sort(order);
  std::map<std::string, std::uint64_t> seen;  // Each action once in each process, and then each again.
  for (auto& [place, entry] : order)
    place = seen[fmt::format("{}{}{}", entry->before.size(), entry->fault.process,
                             to_string(entry->fault.action))]++;
  std::ranges::stable_sort(order, {}, [](const auto& each) { return each.first; });
  std::vector<Faults> all;
  all.reserve(order.size());
  for (const auto& [place, entry] : order) all.push_back(entry->all());
  return all;
}

// Calls that fail are far more numerous than anything else, so the sort is drawn first.
Vocabulary::Faults Vocabulary::draw_harm(Random& random) const {
  const auto draw_entry = [&] {
    return &entries_[one_of(harmful_[random.below(static_cast<std::uint32_t>(harmful_.size()))], random)];
  };
  const Entry* entry = draw_entry();
  if (entry->sort > Sort::events && random.one_in(2)) entry = draw_entry();
  if (!entry->swept && random.one_in(2)) entry = draw_entry();
  Faults faults = entry->all();
  vary(faults.back(), random);
  return faults;
}

void Vocabulary::vary(Fault& fault, Random& random) const {
  const Duration longest = slow_ ? 2s : long_hold;
  if (fault.nth.first > 3 && random.one_in(2))
    fault.nth.first = fault.nth.last = 1 + random.below(fault.nth.first);
  if (auto* outage = std::get_if<Outage>(&fault.action)) {
    if (random.one_in(2)) outage->length = draw_time(random, longest / outage->times);
    if (outage->kind == Outage::Kind::loss) outage->percent = one_of(std::array{10, 30, 60, 100}, random);
    if (random.one_in(3)) outage->after = draw_time(random, 1s) / 16;
  } else if (auto* crash = std::get_if<Crash>(&fault.action); crash != nullptr && random.one_in(3)) {
    crash->after = draw_time(random, 1s) / 16;
  }
}

Vocabulary::Faults Vocabulary::draw(Random& random) const {
  Faults faults = draw_harm(random);
  if (random.one_in(4)) {
    Fault second = draw_harm(random).back();
    // What the program does next is in no clean run: it tries again, or it cleans up.
    if (random.one_in(2)) {
      if (random.one_in(2)) second = faults.back();
      second.since_fault = true;
      second.nth.first = second.nth.last = 1 + random.below(2);
    }
    faults.push_back(std::move(second));
  }
  for (std::uint32_t holds = has(Sort::timing) ? random.below(3) : 0; holds > 0; --holds) {
    const Duration time = random.one_in(8) && !slow_ ? long_hold : draw_time(random, short_hold);
    Fault hold =
        hold_in_clean_up(1 + random.below(random.one_in(2) ? 4 : 16),
                         random.one_in(2) ? Action{faults::Delay{time}} : Action{faults::DelayAfter{time}});
    hold.process = processes_[random.below(static_cast<std::uint32_t>(processes_.size()))].name;
    faults.push_back(std::move(hold));
  }
  return faults;
}

}  // namespace verbstorm::exec
