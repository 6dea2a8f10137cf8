// Which of the catalogue's faults one passage through a point allows, and the sweep that follows from that.

#include <algorithm>
#include <cerrno>

#include "sim/faults/catalogue.hpp"

namespace verbstorm::faults {
namespace {

// What a fault asks of a passage, and how to say so.
struct Condition {
  unsigned needs = 0;
  unsigned excludes = 0;
  std::string_view words;
  bool satisfiable = true;
};

bool is_get(Point point) {
  return point == Point::call(Op::rdma_get_cm_event) || point == Point::call(Op::rdma_get_request) ||
         point == Point::call(Op::ibv_get_cq_event) || point == Point::call(Op::ibv_get_async_event);
}

Condition condition_of(const Fail& fail, Point point) {
  if (point == Point::call(Op::rdma_ack_cm_event) || point == Point::call(Op::ibv_close_device)) {
    return {.words = "rdma-core never fails this call", .satisfiable = false};
  }
  if (!is_get(point)) return {};
  if (fail.error == EINTR) {
    return {Traits::interruptible, 0,
            "only a blocking get can be interrupted, and only by a signal whose handler lacks SA_RESTART"};
  }
  if (fail.error == EAGAIN) return {Traits::nonblocking, 0, "only a non-blocking get gives EAGAIN"};
  return {0, Traits::idle, "a non-blocking get that finds nothing can only give EAGAIN"};
}

Condition condition_of(const BecomeEvent& become, Point point) {
  switch (become.event) {
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
    case RDMA_CM_EVENT_ADDR_CHANGE:
      return {0, Traits::no_device, "an id that has no device, such as a wildcard listener, never gets it"};
    case RDMA_CM_EVENT_DISCONNECTED:
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
      if (point == Point::event(RDMA_CM_EVENT_CONNECT_RESPONSE)) {
        return {.words = "a connection cannot end before rdma_establish", .satisfiable = false};
      }
      if (point == Point::event(RDMA_CM_EVENT_DISCONNECTED) && become.event == RDMA_CM_EVENT_TIMEWAIT_EXIT) {
        return {0, Traits::iwarp, "iWARP has no TIMEWAIT_EXIT"};
      }
      [[fallthrough]];
    case RDMA_CM_EVENT_REJECTED:
    case RDMA_CM_EVENT_CONNECT_ERROR:  // core/cma.c: cma_sidr_rep_handler
      return {0, Traits::unreliable, "a datagram service can only be UNREACHABLE"};
    default:
      return {};
  }
}

Condition condition_of(const BecomeStatus& become, Point /*point*/) {
  switch (become.status) {
    case IBV_WC_WR_FLUSH_ERR:
    case IBV_WC_LOC_LEN_ERR:
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_LOC_QP_OP_ERR:
    case IBV_WC_FATAL_ERR:
    case IBV_WC_GENERAL_ERR:
      return {};
    case IBV_WC_MW_BIND_ERR:
      return {Traits::binds, 0, "only the bind of a window ends so"};
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return {Traits::takes_receive, Traits::unreliable | Traits::iwarp,
              "only a reliable send, or a write with immediate data, ends so, and none on iWARP"};
    case IBV_WC_REM_ACCESS_ERR:
      return {Traits::has_rkey, Traits::unreliable, "only a reliable request with an rkey ends so"};
    default:
      return {0, Traits::unreliable | Traits::stays_local, "only a request on a reliable connection ends so"};
  }
}

Condition condition_of(const RaiseEvent& raise, Point /*point*/) {
  if (raise.event == RDMA_CM_EVENT_DISCONNECTED) return {.words = "it needs an established connection"};
  if (raise.event != RDMA_CM_EVENT_TIMEWAIT_EXIT)
    return {.words = "it needs an id that has a device, and is not a request that has yet to be accepted"};
  return {.words = "it needs a connection that is established or, except on iWARP, has just ended"};
}

Condition condition_of(const Action& action, Point point) {
  if (const auto* fail = std::get_if<Fail>(&action)) return condition_of(*fail, point);
  if (const auto* become = std::get_if<BecomeEvent>(&action)) return condition_of(*become, point);
  if (const auto* become = std::get_if<BecomeStatus>(&action)) return condition_of(*become, point);
  if (const auto* raise = std::get_if<RaiseEvent>(&action)) return condition_of(*raise, point);
  if (std::holds_alternative<Outage>(action))
    return {.words = "on real devices, the program has to find its device by the address that it is given"};
  return {};
}

// A visit's number counts every passage, whereas a fault counts those where it is possible.
std::uint32_t number_among_matches(const Action& action, const Visit& visit, std::span<const Visit> earlier) {
  const auto passed_over = std::ranges::count_if(earlier, [&](const Visit& each) {
    return each.at == visit.at && each.raise == 0 && selects(visit.label, each.label) &&
           !is_possible(action, each.at, each.traits);
  });
  return visit.nth - static_cast<std::uint32_t>(passed_over);
}

}  // namespace

bool is_possible(const Action& action, Point point, Traits traits) {
  const Condition condition = condition_of(action, point);
  return condition.satisfiable && (condition.needs == 0 || traits.has(condition.needs)) &&
         !traits.has(condition.excludes);
}

std::string describe_unfired(const Fault& fault) {
  std::string text = "this fault never fired: " + to_string(fault);
  const std::string_view words = condition_of(fault.action, fault.at).words;
  return words.empty() ? text : text.append(" (").append(words).append(")");
}

std::vector<Action> usual_errors(const Visit& visit) {
  std::vector<Action> actions;
  const auto add = [&](const Action& action, std::size_t most) {
    if (actions.size() < most && is_possible(action, visit.at, visit.traits)) actions.push_back(action);
  };
  if (releases(visit.at) || visit.raise != 0) return actions;
  for (const int error : failures(visit.at)) add(Fail{error}, 1);
  for (const auto event : own_errors(visit.at)) add(BecomeEvent{event, {}}, 3);
  for (const auto status : status_replacements(visit.at)) {
    add(BecomeStatus{status}, visit.at.queue() == Point::Queue::receive ? 2 : 3);
  }
  return actions;
}

Fault fault_at(std::span<const Visit> visits, std::size_t index, const Action& action) {
  const Visit& visit = visits[index];
  const std::uint32_t nth =
      visit.raise != 0 ? visit.nth : number_among_matches(action, visit, visits.first(index));
  return {visit.at, visit.label.side, visit.label.path, {}, {nth, nth}, action};
}

std::vector<Fault> sweep_faults(std::span<const Visit> visits) {
  std::vector<Fault> faults;
  for (std::size_t index = 0; index < visits.size(); ++index) {
    for (const Action& action : usual_errors(visits[index]))
      faults.push_back(fault_at(visits, index, action));
  }
  return faults;
}

}  // namespace verbstorm::faults
