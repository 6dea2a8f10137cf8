#pragma once

#include <span>
#include <string>
#include <vector>

#include "sim/faults/fault.hpp"

// What can be injected where: only what some real device, kernel or library could do there. catalogue.cpp
// gives the source of each entry. Each list starts with the most usual entry, and is empty where the action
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
// The errors that belong to an event's own step, as opposed to what can happen at any time.
std::span<const rdma_cm_event_type> own_errors(Point point);

// Whether the point is about an object on which something can be raised, and what can be.
bool can_raise(Point point);
std::span<const rdma_cm_event_type> raisable_cm_events();
std::span<const ibv_event_type> raisable_async_events();
// Those of them that a search of a program tries, the ones that matter most first.
std::span<const Action> usual_raises();

// A correct program may learn nothing of such a fault, and wait for ever.
bool is_silent(const Action& action);
// Nor could any program be expected to finish its work after one of these.
bool is_final(const Action& action);

// Every failure, replacement and raise above, and the loss of an event, as actions for a generator. It
// leaves out failing a destroy or an ack, which no program can recover from.
std::vector<Action> plausible_actions(Point point);

// What is true of one passage through a point, as far as it rules some fault out.
struct Traits {
  enum : std::uint16_t {
    nonblocking = 1 << 0,    // A get on a non-blocking descriptor,
    idle = 1 << 1,           // with nothing queued.
    interruptible = 1 << 2,  // A blocking get that a signal would not restart.
    iwarp = 1 << 3,
    unreliable = 1 << 4,     // A UD or UC connection.
    no_device = 1 << 5,      // An id that is bound to none, such as a wildcard listener.
    takes_receive = 1 << 6,  // A request that uses up one of the peer's receives,
    has_rkey = 1 << 7,       // names the peer's memory,
    stays_local = 1 << 8,    // never leaves the device,
    binds = 1 << 9,          // or binds a window.
  };
  std::uint16_t bits = 0;

  [[nodiscard]] bool has(unsigned trait) const { return (bits & trait) != 0; }
  void set(unsigned trait, bool holds = true) {
    bits = static_cast<std::uint16_t>(bits | (holds ? trait : 0));
  }
  bool operator==(const Traits&) const = default;
};

// Whether a failure or a replacement could really happen at such a passage. A fault matches no other.
bool is_possible(const Action& action, Point point, Traits traits);
// "this fault never fired: SPEC", and what it would have needed if that is more than reaching its point.
std::string describe_unfired(const Fault& fault);

// Whether a trigger that asks for the label `wanted` takes in `label`.
inline bool selects(Label wanted, Label label) {
  return (wanted.side == Side::none || wanted.side == label.side) &&
         (wanted.path < 0 || wanted.path == label.path);
}

// One passage through a point, as a trigger would select it.
struct Visit {
  Point at;
  Label label;
  std::uint32_t nth = 1;
  TaskId task = 0;
  Traits traits;
  // If not 0, this counts only the passages after which usual_raises()[raise - 1] could have struck.
  std::uint8_t raise = 0;
  bool operator==(const Visit&) const = default;
};

// The fault that does this at `visits[index]`, and at no other visit.
Fault fault_at(std::span<const Visit> visits, std::size_t index, const Action& action);
// The call failing, or the event or completion becoming each of its own errors.
std::vector<Action> usual_errors(const Visit& visit);
// Those of each visit.
std::vector<Fault> sweep_faults(std::span<const Visit> visits);

}  // namespace verbstorm::faults
