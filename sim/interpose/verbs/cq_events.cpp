#include "sim/interpose/verbs/cq_events.hpp"

#include <algorithm>
#include <cerrno>

namespace verbstorm::interpose {

std::vector<ibv_cq*>::iterator CqEvents::first_for(const ibv_comp_channel* channel) {
  return std::ranges::find(queued_, channel, &ibv_cq::channel);
}

void CqEvents::refresh(const ibv_comp_channel* channel) {
  readiness_.set_ready(channel->fd, first_for(channel) != queued_.end());
}

void CqEvents::made(const ibv_cq* cq) {
  if (cq->channel != nullptr && readiness_.expects_added_events()) armings_[cq] = {};
}

void CqEvents::arming(const ibv_cq* cq) {
  const auto found = armings_.find(cq);
  if (found == armings_.end()) return;
  found->second.wanted = true;
  found->second.paid = false;
}

void CqEvents::announce(ibv_cq* cq) {
  queued_.push_back(cq);
  refresh(cq->channel);
}

void CqEvents::released(ibv_cq* cq) {
  const auto found = armings_.find(cq);
  if (found == armings_.end() || (!found->second.wanted && !found->second.owed)) return;
  found->second = {.paid = true};
  announce(cq);
}

void CqEvents::discarded(ibv_cq* cq) {
  if (const auto found = armings_.find(cq); found != armings_.end() && found->second.owed) released(cq);
}

int CqEvents::take_from_provider(ibv_comp_channel* channel) {
  ibv_cq* cq = nullptr;
  int error = 0;
  bench_.in_provider(Depth::inside_libibverbs, [&] {
    void* context = nullptr;
    if (bench_.provider.ibv_get_cq_event(channel, &cq, &context) != 0) error = errno;
  });
  if (error != 0) return error;
  // Until the ack, the CQ stays, though its destroy may begin whenever the lock is given up.
  const bool early = armings_.contains(cq) && only_held_(cq);
  if (const auto found = armings_.find(cq); found != armings_.end() && !found->second.paid) {
    found->second = {.wanted = early && found->second.wanted, .owed = early};
    if (!early) announce(cq);
  }
  bench_.in_provider(Depth::inside_libibverbs, [&] { bench_.provider.ibv_ack_cq_events(cq, 1); });
  return 0;
}

bool CqEvents::has_event(ibv_comp_channel* channel) {
  const auto has_own = [&] { return first_for(channel) != queued_.end(); };
  if (!only_held_) return has_own() || readiness_.provider_has(channel->fd);
  return readiness_.look_ahead(channel->fd, has_own, [&] { return take_from_provider(channel); });
}

void CqEvents::get(Invocation& call, ObjectRef channel_name) {
  const auto& [channel, cq, cq_context] = call.args<Op::ibv_get_cq_event>();
  const auto has_own = [this, watched = channel] { return first_for(watched) != queued_.end(); };
  while (true) {
    const auto source = readiness_.await(channel->fd, {"a CQ event on", channel_name}, has_own);
    if (source == Readiness::Source::pipeline) break;
    if (source == Readiness::Source::interrupted) return call.answer(call, EINTR);
    const Readiness::Turn turn(readiness_, channel->fd);
    if (only_held_) {
      if (const int error = take_from_provider(channel)) return call.answer(call, error);
      continue;
    }
    bench_.forward(call);
    if (const auto found = call.error == 0 ? armings_.find(*cq) : armings_.end(); found != armings_.end())
      found->second = {};
    return;
  }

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
  armings_.erase(cq);
  if (std::erase(queued_, cq) > 0) refresh(cq->channel);
  while (std::ranges::find(unacked_, cq) != unacked_.end()) {
    bench_.environment.wait(destroyers_, never,
                            {"the ack of a CQ event on", bench_.checker.subject(cq).object});
  }
}

}  // namespace verbstorm::interpose
