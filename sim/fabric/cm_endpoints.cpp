// librdmacm's shortcuts for synchronous programs.

#include "sim/fabric/cm.hpp"

namespace verbstorm::fabric {
namespace {

constexpr int resolve_timeout_ms = 2000;

int prepare_passive(World& world, Id& id, const rdma_addrinfo& info, Pd* pd,
                    const ibv_qp_init_attr* attributes) {
  if (const int error = bind_addr(world, id, info.ai_src_addr)) return error;
  if (pd != nullptr) id.pd = pd;
  id.has_request_qp = attributes != nullptr;
  if (attributes != nullptr) id.request_qp = *attributes;
  id.request_qp.qp_type = id.qp_type;
  return 0;
}

int prepare_active(World& world, Id& id, const rdma_addrinfo& info, Pd* pd, ibv_qp_init_attr* attributes) {
  if (const int error = resolve_addr(world, id, info.ai_src_addr, info.ai_dst_addr, resolve_timeout_ms))
    return error;
  if (const int error = resolve_route(world, id, resolve_timeout_ms)) return error;
  if (attributes == nullptr) return 0;
  attributes->qp_type = id.qp_type;
  return create_id_qp(world, id, pd, *attributes);
}

int check_request(const rdma_cm_event& event) {
  if (event.event == RDMA_CM_EVENT_REJECTED) return ECONNREFUSED;
  if (event.status != 0) return std::abs(event.status);
  return event.event == RDMA_CM_EVENT_CONNECT_REQUEST ? 0 : EINVAL;
}

}  // namespace

int create_ep(World& world, rdma_cm_id*& id, rdma_addrinfo& info, Pd* pd, ibv_qp_init_attr* attributes) {
  rdma_cm_id* handle = nullptr;
  const auto space = static_cast<rdma_port_space>(info.ai_port_space);
  if (const int error = create_id(world, nullptr, handle, nullptr, space)) return error;
  Id& made = *static_cast<Id*>(handle);
  if (info.ai_qp_type == IBV_QPT_UD) made.qp_type = IBV_QPT_UD;
  const int error = (info.ai_flags & RAI_PASSIVE) != 0 ? prepare_passive(world, made, info, pd, attributes)
                                                       : prepare_active(world, made, info, pd, attributes);
  if (error != 0) destroy_ep(world, made);
  if (error == 0) id = handle;
  return error;
}

void destroy_ep(World& world, Id& id) {
  destroy_id_qp(world, &id);
  destroy_id_srq(world, id);
  destroy_id(world, id);
}

int get_request(World& world, Id& listener, rdma_cm_id*& id) {
  EventChannel* channel = listener.events_to.get();
  if (!listener.synchronous || channel == nullptr) return EINVAL;
  ack_held_event(world, listener);
  rdma_cm_event* event = nullptr;
  if (const int error = get_cm_event(world, *channel, event)) return error;
  int error = check_request(*event);
  if (error == 0 && listener.has_request_qp) {
    ibv_qp_init_attr attributes = listener.request_qp;
    error = create_id_qp(world, *static_cast<Id*>(event->id), live<Pd>(listener.pd), attributes);
  }
  (error == 0 ? event->id : &listener)->event = event;
  if (error == 0) id = event->id;
  return error;
}

}  // namespace verbstorm::fabric
