#include "sim/interpose/cq_events.hpp"

#include <algorithm>
#include <cerrno>

namespace verbstorm::interpose {

std::vector<ibv_cq*>::iterator CqEvents::first_for(const ibv_comp_channel* channel) {
  return std::ranges::find(queued_, channel, &ibv_cq::channel);
}

void CqEvents::refresh(const ibv_comp_channel* channel) {
  readiness_.set_ready(channel->fd, first_for(channel) != queued_.end());
}

void CqEvents::announce(ibv_cq* cq) {
  if (cq->channel == nullptr || std::ranges::find(queued_, cq) != queued_.end()) return;
  queued_.push_back(cq);
  refresh(cq->channel);
}

void CqEvents::get(Invocation& call, ObjectRef channel_name) {
  const auto& [channel, cq, cq_context] = call.args<Op::ibv_get_cq_event>();
  const auto has_own = [this, watched = channel] { return first_for(watched) != queued_.end(); };
  const auto source = readiness_.await(channel->fd, {"a CQ event on", channel_name}, has_own);
  if (source == Readiness::Source::provider) return bench_.forward(call);
  if (source == Readiness::Source::interrupted) return call.answer(call, EINTR);

  const auto first = first_for(channel);
  *cq = *first;
  *cq_context = (*first)->cq_context;
  unacked_.push_back(*first);
  queued_.erase(first);
  refresh(channel);
  call.answer(call, 0);
  call.injected = true;
}

void CqEvents::ack(Invocation& call) {
  if (unacked_.empty()) return bench_.forward(call);
  auto& [cq, count] = call.mutable_args<Op::ibv_ack_cq_events>();
  const unsigned asked = count;
  for (; count > 0; --count) {
    const auto own = std::ranges::find(unacked_, cq);
    if (own == unacked_.end()) break;
    unacked_.erase(own);
  }
  if (count > 0) bench_.forward(call);
  count = asked;
  bench_.environment.notify_all(destroyers_);
}

void CqEvents::retire(const ibv_cq* cq) {
  if (std::erase(queued_, cq) > 0) refresh(cq->channel);
  while (std::ranges::find(unacked_, cq) != unacked_.end()) {
    bench_.environment.wait(destroyers_, never,
                            {"the ack of a CQ event on", bench_.checker.subject(cq).object});
  }
}

}  // namespace verbstorm::interpose
