#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "sim/core/failure.hpp"
#include "sim/core/ops.hpp"
#include "sim/core/types.hpp"

// Faults as values: where each strikes, when, and what it does. The catalogue allows only what rdma-core or
// Linux could do there. Printing a fault and parsing the text gives the same fault.
namespace verbstorm::faults {

// A place where a fault can strike.
struct Point {
  enum class Kind : std::uint8_t { call, event, completion, alloc, start, any_call };
  enum class Queue : std::uint8_t { any, send, receive };

  Kind kind = Kind::alloc;
  std::uint8_t code = 0;

  // The header turns ibv_reg_mr into one of three symbols, as the compiler sees fit: they are one point.
  static constexpr Point call(Op op) {
    if (op == Op::ibv_reg_mr_iova || op == Op::ibv_reg_mr_iova2) op = Op::ibv_reg_mr;
    return {Kind::call, static_cast<std::uint8_t>(op)};
  }
  static constexpr Point event(rdma_cm_event_type type) {
    return {Kind::event, static_cast<std::uint8_t>(type)};
  }
  // A successful completion: "completion", "send_completion" or "receive_completion".
  static constexpr Point completion(Queue queue = Queue::any) {
    return {Kind::completion, static_cast<std::uint8_t>(queue)};
  }
  static constexpr Point alloc() { return {}; }
  // A program's first call into rdma-core.
  static constexpr Point start() { return {Kind::start}; }
  // Every call but those that a thread may spin on.
  static constexpr Point any_call() { return {Kind::any_call}; }

  [[nodiscard]] constexpr Op op() const { return static_cast<Op>(code); }
  [[nodiscard]] constexpr rdma_cm_event_type event_type() const {
    return static_cast<rdma_cm_event_type>(code);
  }
  [[nodiscard]] constexpr Queue queue() const { return static_cast<Queue>(code); }
  // Whether reaching `reached` counts as reaching this point.
  [[nodiscard]] constexpr bool covers(Point reached) const {
    if (kind == Kind::any_call) {
      return reached.kind == Kind::call && reached.op() != Op::ibv_poll_cq &&
             reached.op() != Op::ibv_start_poll && reached.op() != Op::ibv_next_poll &&
             reached.op() != Op::ibv_end_poll;
    }
    return *this == reached || (*this == completion() && reached.kind == Kind::completion);
  }
  bool operator==(const Point&) const = default;
};

// Which matches fire, counted from 1 since the fault was armed.
struct Range {
  static constexpr std::uint32_t endless = std::numeric_limits<std::uint32_t>::max();
  std::uint32_t first = 1;
  std::uint32_t last = 1;
  bool operator==(const Range&) const = default;
};

// The call fails in its own convention. Of a chained post, the first `posted` requests go through, and
// chains no longer than that do not match.
struct Fail {
  int error = 0;  // Positive.
  std::uint32_t posted = 0;
  bool operator==(const Fail&) const = default;
};
struct BecomeEvent {
  rdma_cm_event_type event{};
  std::optional<int> status;  // By default, what the device's transport would give.
  bool operator==(const BecomeEvent&) const = default;
};
// Matches only the completions of a queue that can end in this status.
struct BecomeStatus {
  ibv_wc_status status{};
  bool operator==(const BecomeStatus&) const = default;
};
struct Delay {
  Duration time{};
  bool operator==(const Delay&) const = default;
};
struct DelayAfter {
  Duration time{};
  bool operator==(const DelayAfter&) const = default;
};
struct Hold {
  Point until;
  Duration limit = std::chrono::seconds(2);
  bool operator==(const Hold&) const = default;
};
struct Drop {
  bool operator==(const Drop&) const = default;
};
// These three strike the connection that the point is about, just after it. They match only where there
// is an object in a state to take them.
struct RaiseQpError {
  bool operator==(const RaiseQpError&) const = default;
};
struct RaiseAsync {
  ibv_event_type event{};
  bool operator==(const RaiseAsync&) const = default;
};
struct RaiseEvent {
  rdma_cm_event_type event{};
  std::optional<int> status;
  bool operator==(const RaiseEvent&) const = default;
};

// These two strike from outside: just before the point, or `after` it has been reached.
struct Outage {
  enum class Kind : std::uint8_t { down, loss, no_route };
  Kind kind = Kind::down;
  int percent = 100;  // Of a loss.
  Duration length = never;
  std::uint32_t times = 1;  // With gaps of the same length.
  Duration after{};
  bool operator==(const Outage&) const = default;
};
struct Crash {
  bool silent = false;  // Its machine goes too, so no kernel tells the peers.
  Duration after{};
  bool operator==(const Crash&) const = default;
};

using Action = std::variant<Fail, BecomeEvent, BecomeStatus, Delay, DelayAfter, Hold, Drop, RaiseQpError,
                            RaiseAsync, RaiseEvent, Outage, Crash>;

struct Fault {
  Point at;
  Side side = Side::none;  // none matches every side,
  int path = -1;           // -1 every path,
  std::string process;     // and an empty name every process.
  Range nth;
  Action action;
  bool since_fault = false;  // It matches nothing until another fault has done more than delay.
  bool operator==(const Fault&) const = default;
};

// Whether the action changes nothing but timing.
bool only_delays(const Action& action);
Duration longest_wait(const Action& action);    // Of one that does.
bool comes_from_outside(const Action& action);  // An outage or a crash.
struct OutageChange {
  Duration offset;  // From the outage's own start.
  bool begins;
};
// Its beginnings and ends, in turn. One that lasts has no last end.
std::vector<OutageChange> changes_of(const Outage& outage);

class BadFault : public BadInput {
 public:
  BadFault(std::string key, const std::string& message) : BadInput(message), key_(std::move(key)) {}
  // The key to point at, as it was given; empty if the fault as a whole is wrong.
  [[nodiscard]] const std::string& key() const { return key_; }

 private:
  std::string key_;
};

// A fault's keys and values in order. A nested key is joined to its parent by a dot: "hold.until".
using Fields = std::vector<std::pair<std::string, std::string>>;

// These four throw BadFault.
void require_no_program(const Fault& fault);  // Refuses what only a program can have.
Fault parse_fault(const Fields& fields);
Fault parse_fault(std::string_view spec);  // "at=rdma_resolve_route,nth=2,fail=ENETUNREACH"
void validate(const Fault& fault);

Fields split_fault(std::string_view spec);  // Throws BadFault.
std::string to_string(const Fields& fields);

// Both parse back to the same fault, and leave out what has its default value.
Fields to_fields(const Fault& fault);
std::string to_string(const Fault& fault);

std::string to_string(const Action& action);  // "fail=ENOMEM"

}  // namespace verbstorm::faults
