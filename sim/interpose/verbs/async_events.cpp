#include "sim/interpose/verbs/async_events.hpp"

#include <algorithm>
#include <cerrno>

#include "sim/core/events.hpp"

namespace verbstorm::interpose {
namespace {

// Whether `qp` is in the error state once this event has happened.
bool breaks(const ibv_async_event& event, const ibv_qp* qp) {
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      return qp == event.element.qp;
    case IBV_EVENT_CQ_ERR:
      return qp->send_cq == event.element.cq || qp->recv_cq == event.element.cq;
    case IBV_EVENT_SRQ_ERR:
      return qp->srq == event.element.srq;
    default:
      return event.event_type == IBV_EVENT_DEVICE_FATAL;
  }
}

}  // namespace

bool AsyncEvents::can_raise(ibv_event_type type, const ibv_qp* qp, const rdma_cm_id* id) {
  if (qp == nullptr)
    return element_kind(type) == ObjectKind::context && id != nullptr && id->verbs != nullptr;
  const bool needs_srq = element_kind(type) == ObjectKind::srq || type == IBV_EVENT_QP_LAST_WQE_REACHED;
  return !needs_srq || qp->srq != nullptr;
}

void AsyncEvents::raise(ibv_event_type type, ibv_qp* qp, const rdma_cm_id* id) {
  ibv_context* context = qp != nullptr ? qp->context : id->verbs;
  ibv_async_event event{.event_type = type};
  switch (element_kind(type)) {
    case ObjectKind::qp:
      event.element.qp = qp;
      break;
    case ObjectKind::cq:
      event.element.cq = qp->send_cq;
      break;
    case ObjectKind::srq:
      event.element.srq = qp->srq;
      break;
    default:
      event.element.port_num = id != nullptr && id->port_num != 0 ? id->port_num : 1;
      break;
  }
  std::vector<ibv_qp*> broken = connections_.qps_on(context);
  std::erase_if(broken, [&](const ibv_qp* each) { return !breaks(event, each); });
  connections_.move_to_error(broken);
  // InfiniBand obliges the device to say this itself, and it says so once.
  if (type == IBV_EVENT_QP_LAST_WQE_REACHED && context->device->transport_type != IBV_TRANSPORT_IWARP) return;
  queued_.push_back({context, event});
  refresh(context);
}

std::vector<AsyncEvents::Raised>::iterator AsyncEvents::first_for(const ibv_context* context) {
  return std::ranges::find(queued_, context, &Raised::context);
}

void AsyncEvents::refresh(const ibv_context* context) {
  readiness_.set_ready(context->async_fd, first_for(context) != queued_.end());
}

bool AsyncEvents::has_event(const ibv_context* context) {
  return first_for(context) != queued_.end() || readiness_.provider_has(context->async_fd);
}

void AsyncEvents::get(Invocation& call, ObjectRef context_name) {
  ibv_context* context = std::get<0>(call.args<Op::ibv_get_async_event>());
  const auto source = readiness_.await(context->async_fd, {"an asynchronous event on", context_name},
                                       [&] { return first_for(context) != queued_.end(); });
  if (source == Readiness::Source::provider) {
    const Readiness::Turn turn(readiness_, context->async_fd);
    return bench_.forward(call);
  }
  if (source == Readiness::Source::interrupted) return call.answer(call, EINTR);

  const auto first = first_for(context);
  *std::get<1>(call.args<Op::ibv_get_async_event>()) = first->event;
  if (element_of(first->event) != nullptr) unacked_.push_back(*first);
  queued_.erase(first);
  refresh(context);
  call.answer(call, 0);
  call.injected = true;
}

void AsyncEvents::ack(Invocation& call) {
  // The event is the caller's own struct, so only its contents can say where it came from.
  const ibv_async_event* event = std::get<0>(call.args<Op::ibv_ack_async_event>());
  const auto raised = std::ranges::find_if(unacked_, [&](const Raised& each) {
    return each.event.event_type == event->event_type && element_of(each.event) == element_of(*event);
  });
  if (raised == unacked_.end()) return bench_.forward(call);
  unacked_.erase(raised);
  bench_.environment.notify_all(destroyers_);
}

void AsyncEvents::retire(const void* object) {
  if (object == nullptr || (queued_.empty() && unacked_.empty())) return;
  const auto concerns = [&](const Raised& each) { return element_of(each.event) == object; };
  const auto doomed = [&](const Raised& each) { return concerns(each) || each.context == object; };
  if (const auto first = std::ranges::find_if(queued_, doomed); first != queued_.end()) {
    const ibv_context* context = first->context;
    std::erase_if(queued_, doomed);
    refresh(context);
  }
  while (std::ranges::any_of(unacked_, concerns)) {
    bench_.environment.wait(destroyers_, never,
                            {"the ack of an asynchronous event on", bench_.checker.subject(object).object});
  }
}

}  // namespace verbstorm::interpose
