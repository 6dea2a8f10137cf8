#pragma once

#include <span>
#include <vector>

#include "sim/faults/fault.hpp"

// What can be injected where. Each list starts with the most usual entry, and is empty where the action
// does not apply. Every point can be delayed and held.
namespace verbstorm::faults {

// What the call plausibly fails with. A fault may name any other errno too.
std::span<const int> failures(Point point);
bool can_fail(Point point);  // Functions that return nothing cannot.
bool is_post(Point point);   // Takes a chain of requests, so Fail::posted applies.
bool releases(Point point);  // A destroy or an ack.

// What some transport could deliver in place of this event or completion.
std::span<const rdma_cm_event_type> event_replacements(Point point);
std::span<const ibv_wc_status> status_replacements(Point point);

// Whether the point is about an object on which something can be raised, and what can be.
bool can_raise(Point point);
std::span<const rdma_cm_event_type> raisable_cm_events();
std::span<const ibv_event_type> raisable_async_events();

// Every failure, replacement and raise above, and the loss of an event, as actions for a generator. It
// leaves out failing a destroy or an ack, which no program can recover from.
std::vector<Action> plausible_actions(Point point);

// One passage through a point, as a trigger would select it.
struct Visit {
  Point at;
  Label label;
  std::uint32_t nth = 1;
  TaskId task = 0;
  bool operator==(const Visit&) const = default;
};

// For each visit: the call failing, or the event or completion becoming each of its own errors.
std::vector<Fault> sweep_faults(std::span<const Visit> visits);

}  // namespace verbstorm::faults
