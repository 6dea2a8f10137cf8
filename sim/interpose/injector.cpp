#include "sim/interpose/injector.hpp"

#include <algorithm>

#include "sim/faults/names.hpp"
#include "sim/interpose/describe.hpp"

namespace verbstorm::interpose {
namespace {

Duration longest_wait(const faults::Action& action) {
  if (const auto* delay = std::get_if<faults::Delay>(&action)) return delay->time;
  if (const auto* delay = std::get_if<faults::DelayAfter>(&action)) return delay->time;
  return std::get<faults::Hold>(action).limit;
}

}  // namespace

bool all_open(const Gates& gates) {
  return std::ranges::all_of(gates, [](const auto& gate) { return gate->open; });
}

bool is_raise(const faults::Action& action) {
  return std::holds_alternative<faults::RaiseQpError>(action) ||
         std::holds_alternative<faults::RaiseAsync>(action) ||
         std::holds_alternative<faults::RaiseEvent>(action);
}

Injector::~Injector() {
  for (const auto& gate : closed_) {
    bench_.environment.cancel(gate->timer);
    bench_.environment.end_injected_delay();
  }
}

void Injector::disarm_all() {
  triggers_.disarm_all();
  while (!closed_.empty()) open(*closed_.front());
}

void Injector::keep_visit(const Victim& victim, faults::Traits traits) {
  faults::Visit* kept = triggers_.visit(victim.point, victim.subject.label, bench_.environment.task());
  if (kept == nullptr) return;
  kept->traits = traits;
  if (bench_.watcher != nullptr) bench_.watcher->visited(*kept);
}

void Injector::fire(faults::ArmedFault& strike, const Victim& victim) {
  const faults::Fault& fault = strike.fault;
  ++strike.times_fired;
  ++times_fired_;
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
