#include "sim/targets/program/search/timing_faults.hpp"

#include <algorithm>

namespace verbstorm::exec {
namespace {

using namespace std::chrono_literals;
using faults::Fault;
using faults::Point;
using faults::Visit;
using run::Process;

// Long enough for a teardown on an emulated machine, and short of the timeouts that programs usually set.
constexpr Duration longest_hold = 800ms;
constexpr Duration time_to_overtake = 200ms;
constexpr Duration time_to_start_clients = 3s;

// A script gives its server only so long to start listening, and to be late for that is no race.
std::span<const Visit> after_listening(std::span<const Visit> visits) {
  const auto listen = std::ranges::find(visits, Point::call(Op::rdma_listen), &Visit::at);
  return listen == visits.end() ? visits
                                : visits.subspan(static_cast<std::size_t>(listen - visits.begin()) + 1);
}

class Drawer {
 public:
  Drawer(const Process& process, Random& random, std::vector<Fault>& faults)
      : process_(process), visits_(after_listening(process.visits)), random_(random), faults_(faults) {}

  void draw() {
    if (visits_.empty()) return;
    for (std::uint32_t count = random_.below(5); count > 0; --count) delay();
    if (!random_.one_in(3)) overtake();
    if (random_.one_in(3)) bunch();
    crowd();
  }

 private:
  template <typename Wanted>
  std::vector<Visit> those(Wanted wanted) const {
    std::vector<Visit> found;
    std::ranges::copy_if(visits_, std::back_inserter(found), wanted);
    return found;
  }
  Visit any_of(std::span<const Visit> visits) {
    return visits[random_.below(static_cast<std::uint32_t>(visits.size()))];
  }
  // Threads meet at their ends more than anywhere.
  Visit late_one_of(std::span<const Visit> visits) {
    return any_of(
        random_.one_in(3) ? visits : visits.last(std::min<std::size_t>(visits.size(), 1 + random_.below(2))));
  }
  void add(const Visit& visit, faults::Action action) {
    faults_.push_back(
        {.at = visit.at, .process = process_.name, .nth = {visit.nth, visit.nth}, .action = action});
  }

  void delay() {
    const Visit visit = any_of(visits_);
    const Duration time = 2ms * (1 << random_.below(8));
    if (visit.at.kind == Point::Kind::call && random_.one_in(2)) {
      add(visit, faults::DelayAfter{time});
    } else {
      add(visit, faults::Delay{time});
    }
  }

  // One thread waits until another has released something, and then runs while that other stands still.
  void overtake() {
    std::vector<Visit> one_each;  // A thread that makes few calls races as well as a busy one.
    for (const Visit& visit : visits_) {
      if (std::ranges::find(one_each, visit.task, &Visit::task) == one_each.end()) one_each.push_back(visit);
    }
    const TaskId slow = any_of(one_each).task;
    const auto own = those([&](const Visit& visit) { return visit.task == slow; });
    const auto others =
        those([&](const Visit& visit) { return visit.task != slow && faults::releases(visit.at); });
    if (others.empty()) return;
    const Visit release = late_one_of(others);
    const Visit held = late_one_of(own);
    if (held.at.kind == Point::Kind::call && random_.one_in(2)) {
      add(held, faults::DelayAfter{longest_hold / 2});
      add(release, faults::DelayAfter{longest_hold});
    } else {
      add(held, faults::Hold{release.at, longest_hold});
      add(release, faults::DelayAfter{time_to_overtake});
    }
  }

  // Events pile up behind a thread that is slow to fetch them, and then come in a burst.
  void bunch() {
    const auto fetches =
        those([](const Visit& visit) { return visit.at == Point::call(Op::rdma_get_cm_event); });
    if (!fetches.empty())
      add(random_.one_in(2) ? fetches.front() : any_of(fetches), faults::Delay{longest_hold});
  }

  // Connects pile up on a listener before the thread that made it gets round to the first.
  void crowd() {
    const auto listen = std::ranges::find(process_.visits, Point::call(Op::rdma_listen), &Visit::at);
    const auto requests =
        std::ranges::count(visits_, Point::event(RDMA_CM_EVENT_CONNECT_REQUEST), &Visit::at);
    if (listen != process_.visits.end() && requests > 1 && random_.one_in(3))
      add(*listen, faults::DelayAfter{time_to_start_clients});
  }

  const Process& process_;
  std::span<const Visit> visits_;
  Random& random_;
  std::vector<Fault>& faults_;
};

}  // namespace

std::vector<Fault> draw_timing_faults(std::span<const Process> processes, Random& random) {
  std::vector<Fault> faults;
  const auto has_points = [](const Process& process) { return !after_listening(process.visits).empty(); };
  while (faults.empty() && std::ranges::any_of(processes, has_points)) {
    for (const Process& process : processes) {
      // About two processes a run, however many there are, since the delays add up.
      if (random.below(static_cast<std::uint32_t>(processes.size())) < 2)
        Drawer(process, random, faults).draw();
    }
  }
  return faults;
}

}  // namespace verbstorm::exec
