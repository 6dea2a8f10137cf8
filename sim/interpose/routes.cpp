// The calls that faults have a stake in: those that fetch or ack events, and make or destroy their objects.
#include "sim/interpose/engine.hpp"

namespace verbstorm::interpose {

void Engine::perform(Invocation& call, ObjectRef subject) {
  switch (call.op) {
    case Op::ibv_poll_cq:
      if (completions_.active()) return completions_.poll(call);
      break;
    case Op::ibv_start_poll:
      if (completions_.active()) return completions_.poll_extended(call, argument<Op::ibv_start_poll>(call));
      break;
    case Op::ibv_next_poll:
      if (completions_.active()) return completions_.poll_extended(call, argument<Op::ibv_next_poll>(call));
      break;
    case Op::ibv_post_send:
      if (completions_.active()) return post_send(call);
      break;
    case Op::ibv_req_notify_cq:
      cq_events_.arming(argument<Op::ibv_req_notify_cq>(call));
      break;
    case Op::ibv_get_cq_event:
      return cq_events_.get(call, subject);
    case Op::ibv_ack_cq_events:
      return cq_events_.ack(call);
    case Op::ibv_get_async_event:
      return async_events_.get(call, subject);
    case Op::ibv_ack_async_event:
      return async_events_.ack(call);
    case Op::rdma_get_cm_event:
      return get_cm_event(call, subject);
    case Op::rdma_ack_cm_event:
      return cm_events_.ack(call);
    case Op::rdma_create_id:
      if (argument<Op::rdma_create_id>(call) == nullptr) return synchronous_.create_id(call);
      break;
    case Op::rdma_create_ep:
      return synchronous_.create_ep(call);
    case Op::rdma_get_request:
      return synchronous_.get_request(call);
    case Op::rdma_migrate_id:
      if (call.nested || connections_.find(call.id) == nullptr) return cm_events_.migrate(call);
      if (synchronous_.holds(call.id) || argument<Op::rdma_migrate_id, 1>(call) == nullptr)
        return synchronous_.migrate(call);
      return cm_events_.migrate(call);
    case Op::ibv_create_cq_ex:
      return create_cq_ex(call);
    case Op::ibv_destroy_qp:
      return destroy_qp(call, call.qp);
    case Op::rdma_destroy_qp:
      return destroy_qp(call, call.id->qp);
    case Op::rdma_destroy_id:
      return synchronous_.holds(call.id) ? synchronous_.destroy_id(call) : destroy_id(call);
    case Op::rdma_destroy_ep:
      if (connections_.find(call.id) != nullptr) return synchronous_.destroy_ep(call);
      break;
    case Op::ibv_destroy_cq:
      return destroy_cq(call);
    case Op::ibv_destroy_srq:
      async_events_.retire(argument<Op::ibv_destroy_srq>(call));
      break;
    case Op::ibv_destroy_comp_channel:
      if (const auto* channel = argument<Op::ibv_destroy_comp_channel>(call); channel->refcnt == 0) {
        readiness_.closing(channel->fd);
      }
      break;
    case Op::rdma_destroy_event_channel:
      cm_events_.retire(argument<Op::rdma_destroy_event_channel>(call));
      readiness_.closing(argument<Op::rdma_destroy_event_channel>(call)->fd);
      break;
    case Op::ibv_close_device:
      async_events_.retire(argument<Op::ibv_close_device>(call));
      readiness_.closing(argument<Op::ibv_close_device>(call)->async_fd);
      break;
    default:
      if (call.id != nullptr) return perform_on_id(call);
  }
  bench_.forward(call);
}

void Engine::perform_on_id(Invocation& call) {
  // The peer may answer, and another thread fetch that, before the call has returned.
  if (IdState* state = call.op == Op::rdma_accept ? connections_.find(call.id) : nullptr)
    state->unaccepted = false;
  const bool waits = !call.nested && synchronous_.holds(call.id);
  if (!cm_events_.pretend(call)) bench_.forward(call);
  if (const IdState* state =
          call.op == Op::rdma_disconnect && call.error == 0 ? connections_.find(call.id) : nullptr)
    connections_.set_disconnecting(call.id, state->connected);
  if (!waits || call.error != 0) return;
  if (call.op == Op::rdma_disconnect && cm_events_.never_connected(call.id)) return call.answer(call, EINVAL);
  synchronous_.complete(call);
  // Any event ends the wait, ADDR_CHANGE too, and then nobody will fetch the one that completions wait for.
  if (QpState* qp = call.op == Op::rdma_connect && call.error == 0 ? connections_.qp_of(call.id) : nullptr)
    completions_.resume(*qp);
}

void Engine::get_cm_event(Invocation& call, ObjectRef subject) {
  cm_events_.get(call, subject);
  if (call.error == 0) synchronous_.inherit(call, **argument<Op::rdma_get_cm_event, 1>(call));
}

// The requests are noted first, since another thread may poll their completions before the post returns.
void Engine::post_send(Invocation& call) {
  const auto& [qp, chain, bad_wr] = call.args<Op::ibv_post_send>();
  completions_.posted(qp, chain);
  bench_.forward(call);
  if (call.error != 0) completions_.refused(qp, bad_wr != nullptr && *bad_wr != nullptr ? *bad_wr : chain);
}

// Faults and checks need to know whose each completion is, whether or not the program does.
void Engine::create_cq_ex(Invocation& call) {
  auto& attributes = std::get<1>(call.mutable_args<Op::ibv_create_cq_ex>());
  ibv_cq_init_attr_ex with_qp_num = *attributes;
  with_qp_num.wc_flags |= IBV_WC_EX_WITH_QP_NUM;
  ibv_cq_init_attr_ex* const given = std::exchange(attributes, &with_qp_num);
  bench_.forward(call);
  attributes = given;
}

void Engine::destroy_qp(Invocation& call, ibv_qp* qp) {
  connections_.await_interventions();
  std::optional<QpState> state = connections_.remove(qp);
  if (!state) return bench_.forward(call);
  connections_.begin_destroy();
  completions_.retire(qp);
  async_events_.retire(qp);
  // The CQs that librdmacm made for the id go with its QP, if the receive CQ is among them.
  if (call.id != nullptr && !bench_.real && call.id->recv_cq != nullptr) {
    for (const ibv_cq* cq : {call.id->recv_cq, call.id->send_cq}) {
      if (cq == nullptr) continue;
      retire(cq);
      readiness_.closing(cq->channel->fd);
    }
  }
  bench_.forward(call);
  connections_.end_destroy();
  if (call.error != 0) connections_.restore(std::move(*state));
}

void Engine::destroy_id(Invocation& call) {
  connections_.await_interventions();
  cm_events_.destroy(call);
}

void Engine::destroy_cq(Invocation& call) {
  const ibv_cq* cq = argument<Op::ibv_destroy_cq>(call);
  if (!readiness_.expects_added_events() && !completions_.active()) return bench_.forward(call);
  if (!connections_.any_qp_uses(cq)) retire(cq);  // Otherwise the destroy fails, and the CQ lives on.
  bench_.forward(call);
}

void Engine::retire(const ibv_cq* cq) {
  completions_.retire(cq);
  cq_events_.retire(cq);
  async_events_.retire(cq);
}

}  // namespace verbstorm::interpose
