#include <fmt/core.h>

#include "sim/targets/rtrs/referee/waits.hpp"

namespace verbstorm::scenario {
namespace {

bool awaits_answer(Op op) {
  return op == Op::rdma_resolve_addr || op == Op::rdma_resolve_route || op == Op::rdma_connect ||
         op == Op::ibv_post_send;
}

bool watched(Label label) {
  return on_a_path(label) && label.side == Side::client;
}

}  // namespace

void ConnectTimeCheck::calling(Op op, Label label) {
  if (watched(label) && awaits_answer(op)) attempts_[label].answer = {};
}

void ConnectTimeCheck::failed(Op op, Label label, Clocks now) {
  if (awaits_answer(op)) answered(name(op), label, now);
}

void ConnectTimeCheck::answered(std::string_view what, Label label, Clocks now) {
  if (watched(label) && attempts_[label].answer.empty()) attempts_[label] = {what, now.net};
}

void ConnectTimeCheck::timed_out(Label label, Clocks now) {
  if (!watched(label)) return;
  const Attempt& attempt = attempts_[label];
  const Duration idle = now.net - attempt.answered_at;
  if (attempt.answer.empty() || idle <= slack_) return;
  report_("slow-connect", fmt::format("path {} waited out its timeout, though {} had answered it {} earlier",
                                      label.path, attempt.answer, rounded(idle)));
}

}  // namespace verbstorm::scenario
