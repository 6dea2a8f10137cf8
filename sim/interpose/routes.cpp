// The calls that faults have a stake in: those that fetch or ack events, and make or destroy their objects.
#include "sim/interpose/engine.hpp"

namespace verbstorm::interpose {
namespace {

template <Op op, std::size_t index = 0>
auto argument(const Call& call) {
  return std::get<index>(call.args<op>());
}

}  // namespace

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
    case Op::ibv_get_cq_event:
      return cq_events_.get(call, subject);
    case Op::ibv_ack_cq_events:
      return cq_events_.ack(call);
    case Op::ibv_get_async_event:
      return async_events_.get(call, subject);
    case Op::ibv_ack_async_event:
      return async_events_.ack(call);
    case Op::rdma_get_cm_event:
      return cm_events_.get(call, subject);
    case Op::rdma_ack_cm_event:
      return cm_events_.ack(call);
    case Op::rdma_migrate_id:
      return cm_events_.migrate(call);
    case Op::ibv_create_cq_ex:
      return create_cq_ex(call);
    case Op::ibv_destroy_qp:
      return destroy_qp(call, call.qp);
    case Op::rdma_destroy_qp:
      return destroy_qp(call, call.id->qp);
    case Op::rdma_destroy_id:
    case Op::rdma_destroy_ep:
      return destroy_id(call);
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
      if (call.id != nullptr && cm_events_.pretend(call)) return;
  }
  bench_.forward(call);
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
  if (!call.nested) connections_.await_interventions();
  std::optional<QpState> state = connections_.remove(qp);
  if (state) {
    completions_.retire(qp);
    async_events_.retire(qp);
    // Those that librdmacm made for the id go with its QP.
    if (call.id != nullptr && !bench_.real) {
      for (const ibv_cq* cq : {call.id->send_cq, call.id->recv_cq}) {
        if (cq != nullptr && cq->cq_context == call.id) retire(cq);
      }
    }
  }
  if (call.op != Op::rdma_destroy_ep) bench_.forward(call);
  if (call.error != 0 && state) connections_.restore(std::move(*state));
}

void Engine::destroy_id(Invocation& call) {
  if (call.op == Op::rdma_destroy_ep) destroy_qp(call, call.id->qp);
  if (!call.nested) connections_.await_interventions();
  cm_events_.retire(call.id);
  bench_.forward(call);
}

void Engine::destroy_cq(Invocation& call) {
  const ibv_cq* cq = argument<Op::ibv_destroy_cq>(call);
  if (!completions_.active() && !raiser_.armed()) return bench_.forward(call);
  if (!connections_.any_qp_uses(cq)) retire(cq);  // Otherwise the destroy fails, and the CQ lives on.
  bench_.forward(call);
}

void Engine::retire(const ibv_cq* cq) {
  completions_.retire(cq);
  cq_events_.retire(cq);
  async_events_.retire(cq);
}

void Engine::adopt(ibv_context* context) {
  if (context == nullptr) return;
  hook_tables(context);
  readiness_.opened(context->async_fd);
}

void Engine::adopt(rdma_cm_id* id, bool signals_all) {
  adopt(id->verbs);
  if (id->qp == nullptr) return;
  if (QpState* known = connections_.find(id->qp); known != nullptr && bench_.real) {
    known->id = id;
  } else {
    connections_.add(id->qp, id, signals_all);
  }
}

// A simulated provider opens contexts without a call that the pipeline could see, and a real one may have
// opened them before it was installed. So each is adopted wherever it can first come to light.
void Engine::adopt_made(Invocation& call) {
  switch (call.op) {
    case Op::ibv_open_device:
      return adopt(call.result<Op::ibv_open_device>());
    case Op::ibv_alloc_pd:
      if (bench_.watcher != nullptr) bench_.watcher->uses_device(*argument<Op::ibv_alloc_pd>(call)->device);
      return adopt(argument<Op::ibv_alloc_pd>(call));
    case Op::ibv_create_cq:
      return adopt(argument<Op::ibv_create_cq>(call));
    case Op::rdma_get_devices:
      for (ibv_context** each = call.result<Op::rdma_get_devices>(); *each != nullptr; ++each) adopt(*each);
      return;
    case Op::rdma_get_cm_event:
      if (const rdma_cm_event* event = *argument<Op::rdma_get_cm_event, 1>(call);
          event->event == RDMA_CM_EVENT_ADDR_RESOLVED || event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
        adopt(event->id->verbs);
      }
      return;
    case Op::rdma_bind_addr:
      return adopt(call.id->verbs);
    case Op::ibv_create_comp_channel:
      return readiness_.opened(call.result<Op::ibv_create_comp_channel>()->fd);
    case Op::rdma_create_event_channel:
      return readiness_.opened(call.result<Op::rdma_create_event_channel>()->fd);
    case Op::ibv_create_cq_ex:
      return hook_tables(call.result<Op::ibv_create_cq_ex>());
    case Op::ibv_qp_to_qp_ex:
      return hook_tables(call.result<Op::ibv_qp_to_qp_ex>());
    case Op::ibv_create_qp:
      return connections_.add(call.result<Op::ibv_create_qp>(), nullptr,
                              argument<Op::ibv_create_qp, 1>(call)->sq_sig_all != 0);
    case Op::ibv_create_qp_ex:
      return connections_.add(call.result<Op::ibv_create_qp_ex>(), nullptr,
                              argument<Op::ibv_create_qp_ex, 1>(call)->sq_sig_all != 0);
    case Op::ibv_modify_qp:
      if (const auto& [qp, attributes, mask] = call.args<Op::ibv_modify_qp>();
          (mask & IBV_QP_STATE) != 0 && attributes->qp_state == IBV_QPS_RESET) {
        completions_.reset(qp);
      }
      return;
    case Op::rdma_create_qp:
      return adopt(call.id, argument<Op::rdma_create_qp, 2>(call)->sq_sig_all != 0);
    case Op::rdma_create_qp_ex:
      return adopt(call.id, argument<Op::rdma_create_qp_ex, 1>(call)->sq_sig_all != 0);
    case Op::rdma_create_id:
      connections_.add(*argument<Op::rdma_create_id, 1>(call), argument<Op::rdma_create_id>(call) == nullptr);
      return;
    case Op::rdma_create_ep: {
      const auto& [id, address, pd, attributes] = call.args<Op::rdma_create_ep>();
      return adopt_synchronous(*id, attributes != nullptr && attributes->sq_sig_all != 0);
    }
    case Op::rdma_get_request:
      return adopt_synchronous(*argument<Op::rdma_get_request, 1>(call), false);
    case Op::rdma_establish:
      if (IdState* state = connections_.find(call.id)) state->connected = true;
      return;
    default:
      return;
  }
}

void Engine::adopt_synchronous(rdma_cm_id* id, bool signals_all) {
  if (connections_.find(id) == nullptr) connections_.add(id, true);
  adopt(id, signals_all);
}

}  // namespace verbstorm::interpose
