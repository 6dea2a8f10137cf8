// How the pipeline learns of each new object that faults have a stake in.
#include "sim/interpose/engine.hpp"

namespace verbstorm::interpose {

void Engine::adopt(ibv_context* context) {
  if (context == nullptr) return;
  hook_tables(context);
  readiness_.opened(context->async_fd, context);
}

void Engine::adopt(rdma_cm_id* id, bool signals_all) {
  adopt(id->verbs);
  if (id->qp == nullptr) return;
  for (const ibv_cq* cq : {id->send_cq, id->recv_cq}) {
    if (cq == nullptr || bench_.real) continue;  // The real library's calls were seen.
    readiness_.opened(cq->channel->fd, cq->channel);
    cq_events_.made(cq);
  }
  if (QpState* known = connections_.find(id->qp); known != nullptr && bench_.real) {
    known->id = id;
  } else {
    connections_.add(id->qp, id, signals_all);
  }
}

// A simulated provider opens contexts without a call that the pipeline could see, and a real one may have
// opened them before it was installed. So each is adopted wherever it can first come to light.
void Engine::adopt_made(Invocation& call) {
  const auto adopt_channel = [&](auto* channel) { readiness_.opened(channel->fd, channel); };
  switch (call.op) {
    case Op::ibv_open_device:
      return adopt(call.result<Op::ibv_open_device>());
    case Op::ibv_import_device:
      return adopt(call.result<Op::ibv_import_device>());
    case Op::ibv_alloc_pd:
      if (bench_.watcher != nullptr) bench_.watcher->uses_device(*argument<Op::ibv_alloc_pd>(call)->device);
      return adopt(argument<Op::ibv_alloc_pd>(call));
    case Op::ibv_create_cq:
      cq_events_.made(call.result<Op::ibv_create_cq>());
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
      if (IdState* state = connections_.find(call.id)) state->bound = call.id->verbs != nullptr;
      return adopt(call.id->verbs);
    case Op::ibv_create_comp_channel:
      return adopt_channel(call.result<Op::ibv_create_comp_channel>());
    case Op::rdma_create_event_channel:
      return adopt_channel(call.result<Op::rdma_create_event_channel>());
    case Op::ibv_create_cq_ex:
      cq_events_.made(ibv_cq_ex_to_cq(call.result<Op::ibv_create_cq_ex>()));
      if (readiness_.expects_added_events())
        completions_.made_extended(ibv_cq_ex_to_cq(call.result<Op::ibv_create_cq_ex>()));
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
      connections_.add(*argument<Op::rdma_create_id, 1>(call));
      return;
    case Op::rdma_establish:
      if (IdState* state = connections_.find(call.id)) state->connected = true;
      return;
    default:
      return;
  }
}

}  // namespace verbstorm::interpose
