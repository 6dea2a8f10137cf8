#include "sim/targets/rtrs/referee/consequences.hpp"

#include <fmt/core.h>

#include <cerrno>

namespace verbstorm::scenario {
namespace {

// What a path is built from, or sends with.
bool builds_or_sends(Op op) {
  switch (op) {
    case Op::ibv_query_device:
    case Op::ibv_alloc_pd:
    case Op::ibv_reg_mr:
    case Op::ibv_reg_mr_iova2:
    case Op::ibv_alloc_mw:
    case Op::ibv_create_comp_channel:
    case Op::ibv_create_cq:
    case Op::ibv_req_notify_cq:
    case Op::ibv_post_send:
    case Op::ibv_post_recv:
    case Op::rdma_create_id:
    case Op::rdma_create_qp:
    case Op::rdma_resolve_addr:
    case Op::rdma_resolve_route:
    case Op::rdma_connect:
    case Op::rdma_accept:
      return true;
    default:
      return false;
  }
}

bool on_its_way_down(State state) {
  return state == State::connecting_err || state == State::reconnecting || state == State::closing;
}

}  // namespace

bool ConsequenceCheck::is_vital(Op op, int error, Label label, TaskId task) {
  if (!on_a_path(label)) return false;
  // A client can copy what it cannot register of its caller's.
  if (op == Op::ibv_reg_mr || op == Op::ibv_reg_mr_iova2)
    return label.side == Side::server || task == ends_[label].connector;
  if (op == Op::ibv_dereg_mr) return label.side == Side::server;
  if (op == Op::ibv_get_cq_event) return error != EAGAIN && error != EINTR;
  return op == Op::ibv_poll_cq || builds_or_sends(op);
}

void ConsequenceCheck::failed(std::string_view what, Label label, TaskId task, Clocks now) {
  if (!on_a_path(label)) return;
  End& end = ends_[label];
  if (end.going_down == 0 && end.failure.empty()) end = {0, what, now.net, task, end.connector};
}

void ConsequenceCheck::noted_error(TaskId task) {
  noting_.push_back(task);
}

void ConsequenceCheck::calling(Op op, Label label, TaskId task) {
  if (std::erase(noting_, task) > 0)
    report_("wrong-error", "a path took a failure for its last error, and was down already");
  if (!on_a_path(label)) return;
  End& end = ends_[label];
  if (op == Op::rdma_connect) end.connector = task;
  if (end.failure.empty() || end.failed_in != task || !builds_or_sends(op)) return;
  report_("unreported-failure", fmt::format("{} failed, and the {} went on to {} as if it had not",
                                            end.failure, name(label.side), name(op)));
}

// Each path goes down in the end, so it is enough to look then.
void ConsequenceCheck::changed(const Transition& change, TaskId task, Clocks now) {
  std::erase(noting_, task);
  if (!on_a_path(change.label)) return;
  End& end = ends_[change.label];
  end.going_down += (on_its_way_down(change.to) ? 1 : 0) - (on_its_way_down(change.from) ? 1 : 0);
  end.connector = 0;
  if (end.failure.empty()) return;
  if (now.net - end.failed_at > slack_) {
    report_("unreported-failure",
            fmt::format("{} failed, and the {} went on with path {} for {}", end.failure,
                        name(change.label.side), change.label.path, rounded(now.net - end.failed_at)));
  }
  if (on_its_way_down(change.to)) end.failure = {};
}

}  // namespace verbstorm::scenario
