#include "sim/interpose/raiser.hpp"

#include <array>

#include "sim/interpose/cm/cm_events.hpp"

namespace verbstorm::interpose {

Raiser::Target Raiser::find(ibv_qp* qp, rdma_cm_id* id) {
  if (const QpState* state = connections_.find(qp)) return {qp, connections_.find(state->id)};
  IdState* state = connections_.find(id);
  if (state == nullptr) return {};
  return {connections_.find(id->qp) != nullptr ? id->qp : nullptr, state};
}

bool Raiser::takes(const Target& target, const faults::Action& action) {
  if (const auto* raise = std::get_if<faults::RaiseEvent>(&action)) {
    return target.state != nullptr && CmEvents::can_raise(raise->event, *target.state);
  }
  if (const auto* raise = std::get_if<faults::RaiseAsync>(&action)) {
    return AsyncEvents::can_raise(raise->event, target.qp, target.id());
  }
  return std::holds_alternative<faults::RaiseQpError>(action) && target.qp != nullptr;
}

void Raiser::survey(const Victim& victim, ibv_qp* qp, rdma_cm_id* id) {
  if (!faults::can_raise(victim.point)) return;
  const Target target = find(qp, id);
  for (std::uint8_t number = 0; const faults::Action& action : faults::usual_raises()) {
    ++number;
    if (takes(target, action))
      injector_.keep_visit({.at = victim.point, .label = victim.subject.label, .raise = number});
  }
}

void Raiser::strike(const Victim& victim, ibv_qp* qp, rdma_cm_id* id) {
  const Strikes strikes = injector_.triggers().match(
      victim.point, victim.subject.label, [&](const auto& action) { return takes(find(qp, id), action); });
  for (faults::ArmedFault* strike : strikes) {
    // Each strike gives up the lock, and changes the connection.
    const faults::Action& action = strike->fault.action;
    const Target target = find(qp, id);
    if (!strike->armed || !takes(target, action)) continue;
    injector_.fire(*strike, victim);
    if (const auto* event = std::get_if<faults::RaiseEvent>(&action)) {
      cm_events_.raise(*event, target.id());
    } else if (const auto* async = std::get_if<faults::RaiseAsync>(&action)) {
      async_events_.raise(async->event, target.qp, target.id());
    } else {
      connections_.move_to_error(std::array{target.qp});
    }
  }
}

}  // namespace verbstorm::interpose
