#include "sim/interpose/injector.hpp"

#include <algorithm>

#include "sim/faults/names.hpp"
#include "sim/interpose/describe.hpp"

namespace verbstorm::interpose {

bool all_open(const Gates& gates) {
  return std::ranges::all_of(gates, [](const auto& gate) { return gate->open; });
}

bool is_raise(const faults::Action& action) {
  return std::holds_alternative<faults::RaiseQpError>(action) ||
         std::holds_alternative<faults::RaiseAsync>(action) ||
         std::holds_alternative<faults::RaiseEvent>(action);
}

Injector::~Injector() {
  for (const TimerId timer : timers_) bench_.environment.cancel(timer);
  for (const auto& gate : closed_) {
    bench_.environment.cancel(gate->timer);
    bench_.environment.end_injected_delay();
  }
}

void Injector::disarm_all() {
  triggers_.disarm_all();
  while (!closed_.empty()) open(*closed_.front());
}

void Injector::keep_visit(faults::Visit visit) {
  visit.task = bench_.environment.task();
  if (!labels_visits) visit.label = {};
  const bool kept = triggers_.visit(visit);
  if (bench_.watcher != nullptr) kept ? bench_.watcher->visited(visit) : bench_.watcher->visited_again(visit);
}

void Injector::strike_from_outside(const Victim& victim) {
  const auto any = [](const faults::Action& /*action*/) { return true; };
  for (faults::ArmedFault* strike : triggers_.match(victim.point, victim.subject.label, any, true)) {
    const faults::Action& action = strike->fault.action;
    // The call may be one that the checks are about to refuse, so its arguments are left alone.
    const auto bring_about = [this, strike, &action, place = Victim{victim.point, victim.subject}] {
      if (!strike->armed || bench_.watcher == nullptr) return;
      fire(*strike, place);
      bench_.watcher->bring_about(strike->index, action, place.subject.label);
    };
    const auto* crash = std::get_if<faults::Crash>(&action);
    const Duration after = crash != nullptr ? crash->after : std::get<faults::Outage>(action).after;
    if (after == Duration::zero()) {
      bring_about();
    } else {
      timers_.push_back(bench_.environment.call_at(bench_.environment.now() + after, bring_about));
    }
  }
}

void Injector::fire(faults::ArmedFault& strike, const Victim& victim) {
  const faults::Fault& fault = strike.fault;
  ++strike.times_fired;
  ++times_fired_;
  if (!faults::only_delays(fault.action)) triggers_.note_harm();
  bench_.recorder.record(mix(strike.index, victim.subject.object.key()), [&] {
    TraceLine line = victim.call != nullptr ? describe_call(*victim.call, bench_.checker)
                                            : describe_point(victim.point, victim.subject.object);
    line.kind = TraceKind::fault;
    line.remark = "fault: " + describe_action(fault.action);
    return line;
  });
  Journal& journal = bench_.recorder.journal();
  journal.fault_fired(strike.index);
  if (strike.times_fired == 1) journal.reached("fault", CoverageName(fault).text());
  if (bench_.watcher != nullptr) bench_.watcher->fired(fault, victim.subject.label);
}

std::shared_ptr<Gate> Injector::hold_back(faults::ArmedFault& strike, const Victim& victim,
                                          std::function<void()> opened) {
  fire(strike, victim);
  Environment& environment = bench_.environment;
  auto gate = std::make_shared<Gate>();
  if (const auto* hold = std::get_if<faults::Hold>(&strike.fault.action)) gate->until = hold->until;
  gate->opened = std::move(opened);
  environment.begin_injected_delay();
  gate->timer = environment.call_at(environment.now() + longest_wait(strike.fault.action),
                                    [this, closed = gate.get()] { open(*closed); });
  closed_.push_back(gate);
  return gate;
}

void Injector::pause(faults::ArmedFault& strike, const Victim& victim) {
  Environment& environment = bench_.environment;
  const auto gate = hold_back(strike, victim, [this] { bench_.environment.notify_all(paused_); });
  gate->held_task = environment.task();
  while (!gate->open) environment.wait(paused_, never, {"a fault to let it go", victim.subject.object});
}

void Injector::open_gates_waiting_for(faults::Point point) {
  const TaskId task = bench_.environment.task();
  for (const auto& gate : Gates(closed_)) {
    if (gate->until && gate->until->covers(point) && gate->held_task != task) open(*gate);
  }
}

void Injector::open(Gate& gate) {
  const auto found = std::ranges::find_if(closed_, [&](const auto& each) { return each.get() == &gate; });
  if (found == closed_.end()) return;
  const std::shared_ptr<Gate> kept = std::move(*found);
  closed_.erase(found);
  gate.open = true;
  bench_.environment.cancel(gate.timer);
  bench_.environment.end_injected_delay();
  gate.opened();
}

}  // namespace verbstorm::interpose
