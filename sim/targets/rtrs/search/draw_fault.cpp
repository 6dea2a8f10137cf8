#include "sim/targets/rtrs/search/draw_fault.hpp"

#include <array>

#include "sim/faults/catalogue.hpp"

namespace verbstorm::scenario {
namespace {

using namespace std::chrono_literals;
using faults::Point;

enum Phase : std::size_t { connecting, transferring, closing, phase_count };
enum ActionKind : std::size_t { errors, timing, raises, losses, action_kind_count };

// A point that the stack passes, and the side that does, if only one.
struct Target {
  Point at;
  Side side = Side::none;
  std::array<std::vector<faults::Action>, action_kind_count> actions;  // `timing` is drawn afresh.
};

ActionKind kind_of(const faults::Action& action) {
  using namespace faults;
  if (std::holds_alternative<Drop>(action)) return losses;
  const bool error = std::holds_alternative<Fail>(action) || std::holds_alternative<BecomeEvent>(action) ||
                     std::holds_alternative<BecomeStatus>(action);
  return error ? errors : raises;
}

// Most asynchronous events are only news; those that do nothing to a connection would drown the rest.
bool worth_drawing(const faults::Action& action) {
  const auto* raise = std::get_if<faults::RaiseAsync>(&action);
  return raise == nullptr || raise->event == IBV_EVENT_QP_FATAL || raise->event == IBV_EVENT_PORT_ERR ||
         raise->event == IBV_EVENT_COMM_EST;
}

Target target(Point at, Side side = Side::none) {
  Target result{at, side, {}};
  for (const faults::Action& action : faults::plausible_actions(at)) {
    if (worth_drawing(action)) result.actions[kind_of(action)].push_back(action);
  }
  return result;
}
Target target(Op op, Side side = Side::none) {
  return target(Point::call(op), side);
}
Target target(rdma_cm_event_type event, Side side = Side::none) {
  return target(Point::event(event), side);
}

const std::array<std::vector<Target>, phase_count>& targets() {
  static const std::array<std::vector<Target>, phase_count> all{{
      {target(Point::alloc()),
       target(Op::rdma_bind_addr, Side::server),
       target(Op::rdma_listen, Side::server),
       target(Op::rdma_create_event_channel),
       target(Op::rdma_create_id),
       target(Op::rdma_resolve_addr, Side::client),
       target(RDMA_CM_EVENT_ADDR_RESOLVED, Side::client),
       target(Op::ibv_query_device),
       target(Op::ibv_alloc_pd),
       target(Op::ibv_create_comp_channel),
       target(Op::ibv_create_cq),
       target(Op::rdma_create_qp),
       target(Op::ibv_reg_mr),
       target(Op::rdma_resolve_route, Side::client),
       target(RDMA_CM_EVENT_ROUTE_RESOLVED, Side::client),
       target(Op::rdma_connect, Side::client),
       target(RDMA_CM_EVENT_CONNECT_REQUEST, Side::server),
       target(Op::rdma_accept, Side::server),
       target(RDMA_CM_EVENT_ESTABLISHED),
       target(Op::rdma_get_cm_event),
       target(Op::ibv_post_send),
       target(Op::ibv_post_recv),
       target(Point::completion())},
      {target(Op::ibv_post_send), target(Op::ibv_post_send), target(Op::ibv_post_recv),
       target(Op::ibv_poll_cq), target(Op::ibv_req_notify_cq), target(Op::ibv_get_cq_event),
       target(Op::ibv_reg_mr), target(Op::ibv_alloc_mw, Side::client),
       target(Point::completion(Point::Queue::send)), target(Point::completion(Point::Queue::receive))},
      {target(Op::rdma_disconnect), target(RDMA_CM_EVENT_DISCONNECTED),
       target(RDMA_CM_EVENT_REJECTED, Side::client), target(Op::rdma_ack_cm_event),
       target(Op::rdma_destroy_qp), target(Op::ibv_destroy_cq), target(Op::ibv_dereg_mr),
       target(Op::ibv_dealloc_pd), target(Op::rdma_destroy_id)},
  }};
  return all;
}

const Target& draw_target(Dice& dice, std::size_t phase) {
  const std::vector<Target>& all = targets()[phase];
  return all[static_cast<std::size_t>(dice.below(static_cast<int>(all.size())))];
}

}  // namespace

std::vector<faults::Fault> drawable_faults() {
  std::vector<faults::Fault> all;
  for (const std::vector<Target>& phase : targets()) {
    for (const Target& each : phase) {
      all.push_back({.at = each.at, .action = faults::Delay{1ms}});
      for (const std::vector<faults::Action>& actions : each.actions) {
        for (const faults::Action& action : actions) all.push_back({.at = each.at, .action = action});
      }
    }
  }
  return all;
}

FaultDrawer::FaultDrawer(Dice& dice, const Scenario& scenario)
    : dice_(dice), scenario_(scenario), phases_(dice, {4, 4, 1}), actions_(dice, {8, 5, 2, 1}) {}

faults::Fault FaultDrawer::while_connecting() {
  return draw(connecting);
}

faults::Fault FaultDrawer::at_any_time() {
  return draw(phases_.draw(dice_));
}

Duration FaultDrawer::duration() {
  const ClientSettings& client = scenario_.client;
  const Duration moment = Duration(2ms) / (1 << dice_.below(11));
  if (dice_.one_in(3)) return moment;
  const Duration timeout =
      dice_.among({client.connect_timeout, client.connect_timeout, client.reconnect_delay,
                   client.heartbeat_interval, client.heartbeat_interval * (client.heartbeat_misses + 2)});
  return timeout + dice_.among({Duration{}, moment, moment, timeout / 2});
}

faults::Fault FaultDrawer::draw(std::size_t phase) {
  const std::size_t kind = actions_.draw(dice_);
  const Target* chosen = &draw_target(dice_, phase);
  for (int tries = 0; tries < 3 && kind != timing && chosen->actions[kind].empty(); ++tries) {
    chosen = &draw_target(dice_, phase);
  }

  faults::Fault fault{.at = chosen->at, .side = chosen->side};
  if (fault.side == Side::none) fault.side = dice_.among({Side::client, Side::server});
  if (scenario_.all_paths() > 1 && dice_.one_in(3)) fault.path = dice_.below(scenario_.all_paths());
  fault.nth.first = fault.nth.last = static_cast<std::uint32_t>(dice_.small(dice_.one_in(2) ? 2 : 12));
  if (chosen->actions[kind].empty()) {
    fault.action = timing_action(phase);
    return fault;
  }
  fault.action = dice_.among(chosen->actions[kind]);
  if (dice_.one_in(4)) fault.nth.last += static_cast<std::uint32_t>(dice_.small(12));
  return fault;
}

faults::Action FaultDrawer::timing_action(std::size_t phase) {
  switch (dice_.below(5)) {
    case 0:
      return faults::DelayAfter{duration()};
    case 1: {
      const Point until = draw_target(dice_, dice_.among({phase, std::size_t{closing}})).at;
      if (until.kind == Point::Kind::call) return faults::Hold{until, 2 * duration()};
      [[fallthrough]];
    }
    default:
      return faults::Delay{duration()};
  }
}

}  // namespace verbstorm::scenario
