#include "sim/targets/rtrs/referee/setup.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/core/units.hpp"

namespace verbstorm::scenario {
namespace {

// The three forms of ibv_reg_mr are one.
std::optional<Op> essential(Op op) {
  if (op == Op::ibv_reg_mr_iova || op == Op::ibv_reg_mr_iova2) return Op::ibv_reg_mr;
  const bool makes = op == Op::ibv_reg_mr || op == Op::ibv_alloc_pd || op == Op::ibv_create_cq ||
                     op == Op::ibv_create_comp_channel || op == Op::rdma_create_qp;
  return makes ? std::optional(op) : std::nullopt;
}

}  // namespace

void SetupCheck::calling(Op op, TaskId task) {
  if (missing_.empty()) return;
  const auto own = std::ranges::find(missing_, task, &std::pair<TaskId, Op>::first);
  if (own == missing_.end()) return;
  if (op == Op::rdma_accept || op == Op::rdma_connect) {
    report_("unreported-failure", fmt::format("{} failed, and the set-up went on to {} as if it had not",
                                              name(own->second), name(op)));
  }
  // After these, whatever the task builds is another connection.
  if (op == Op::rdma_get_cm_event || op == Op::rdma_create_id) missing_.erase(own);
}

void SetupCheck::returned(Op op, TaskId task, int error) {
  const std::optional<Op> maker = essential(op);
  if (!maker) return;
  if (error != 0) {
    std::erase_if(missing_, [task](const auto& entry) { return entry.first == task; });
    missing_.emplace_back(task, *maker);
  } else if (*maker != Op::ibv_reg_mr) {
    // A connection has several regions, so a later one does not make up for the first.
    std::erase(missing_, std::pair(task, *maker));
  }
}

void SetupCheck::changed(const Transition& change) {
  if (!on_a_path(change.label)) return;
  if (change.to == State::connected) last_connect_[change.label] = ++changes_;
  const auto ends = [](State state) { return state == State::connecting_err || state == State::closing; };
  if (ends(change.to) || ends(change.from)) last_end_[change.label] = ++changes_;
}

void SetupCheck::succeeded(std::string_view call, int path, Mark before) {
  if (last_connect_[{Side::client, path}] > before) return;
  report_("unreported-failure", fmt::format("{} returned success, but path {} never connected", call, path));
}

void SetupCheck::failed(std::string_view call, int path, Mark before, int error) {
  const Label label{Side::client, path};
  if (error == ENOENT || last_connect_[label] <= before || last_end_[label] > before) return;
  report_("wrong-error",
          fmt::format("{} failed with {}, and path {} had connected", call, errno_name(error), path));
}

}  // namespace verbstorm::scenario
