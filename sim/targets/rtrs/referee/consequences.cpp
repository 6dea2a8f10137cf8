#include "sim/targets/rtrs/referee/consequences.hpp"

#include <fmt/core.h>

#include <cerrno>

namespace verbstorm::scenario {
namespace {

bool is_vital(Op op, int error, Side side) {
  switch (op) {
    case Op::ibv_post_send:
    case Op::ibv_post_recv:
    case Op::ibv_poll_cq:
    case Op::ibv_req_notify_cq:
    case Op::ibv_query_device:
    case Op::ibv_alloc_mw:
    case Op::rdma_resolve_addr:
    case Op::rdma_resolve_route:
    case Op::rdma_connect:
    case Op::rdma_accept:
      return true;
    case Op::ibv_get_cq_event:
      return error != EAGAIN && error != EINTR;
    case Op::ibv_reg_mr:
    case Op::ibv_reg_mr_iova2:
    case Op::ibv_dereg_mr:
      return side == Side::server;  // A client can copy what it cannot register.
    default:
      return false;
  }
}

bool on_its_way_down(State state) {
  return state == State::connecting_err || state == State::reconnecting || state == State::closing;
}

}  // namespace

void ConsequenceCheck::failed(Op op, int error, Label label, Clocks now) {
  if (!on_a_path(label) || !is_vital(op, error, label.side)) return;
  End& end = ends_[label];
  if (end.going_down == 0 && end.failure.empty()) end = {0, name(op), now.net};
}

// Each path goes down in the end, so it is enough to look then.
void ConsequenceCheck::changed(const Transition& change, Clocks now) {
  if (!on_a_path(change.label)) return;
  End& end = ends_[change.label];
  end.going_down += (on_its_way_down(change.to) ? 1 : 0) - (on_its_way_down(change.from) ? 1 : 0);
  if (end.failure.empty()) return;
  if (now.net - end.failed_at > slack_) {
    report_("unreported-failure",
            fmt::format("{} failed, and the {} went on with path {} for {}", end.failure,
                        name(change.label.side), change.label.path, rounded(now.net - end.failed_at)));
  }
  if (on_its_way_down(change.to)) end.failure = {};
}

}  // namespace verbstorm::scenario
