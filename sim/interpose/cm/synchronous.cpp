#include "sim/interpose/cm/synchronous.hpp"

#include <infiniband/ib.h>

#include <cerrno>
#include <cstdlib>

#include "sim/interpose/convention.hpp"

// Makes the call on the program's behalf. `outer` is the program's own.
#define VERBSTORM_MAKE(outer, function, ...) \
  make<Op::function>(outer, bench_.provider.function __VA_OPT__(, ) __VA_ARGS__)

namespace verbstorm::interpose {
namespace {

constexpr int endpoint_timeout_ms = 2000;

int errno_if(int result) {
  return result != 0 ? errno : 0;
}

int error_in(const rdma_cm_event& event) {
  return event.status != 0 && event.event == RDMA_CM_EVENT_REJECTED ? ECONNREFUSED : std::abs(event.status);
}

// Native InfiniBand addresses and paths go into fields that only librdmacm can reach.
bool needs_the_library(const rdma_addrinfo& address) {
  return address.ai_port_space == RDMA_PS_IB || address.ai_family == AF_IB || address.ai_route_len != 0 ||
         address.ai_connect_len != 0;
}

}  // namespace

template <Op op, typename Returned, typename... Parameters>
Returned Synchronous::make(const Invocation& outer, Returned (*function)(Parameters...),
                           std::type_identity_t<Parameters>... parameters) {
  const auto serve = [&](Invocation& call) {
    call.nested = true;
    serve_(call);
  };
  return invoke_through<op>(serve, function, outer.site, parameters...);
}

int Synchronous::create(const Invocation& outer, rdma_cm_id** id, void* context, rdma_port_space space) {
  rdma_event_channel* channel = VERBSTORM_MAKE(outer, rdma_create_event_channel);
  if (channel == nullptr) return errno;
  const int error = errno_if(VERBSTORM_MAKE(outer, rdma_create_id, channel, id, context, space));
  if (error != 0) VERBSTORM_MAKE(outer, rdma_destroy_event_channel, channel);
  if (error == 0) ids_[*id] = {};
  return error;
}

void Synchronous::create_id(Invocation& call) {
  const auto& [channel, id, context, space] = call.args<Op::rdma_create_id>();
  call.answer(call, create(call, id, context, space));
}

int Synchronous::prepare(Invocation& outer, rdma_cm_id* id) {
  const auto& [made, address, pd, attributes] = outer.args<Op::rdma_create_ep>();
  if (address->ai_qp_type != 0) id->qp_type = static_cast<ibv_qp_type>(address->ai_qp_type);
  if ((address->ai_flags & RAI_PASSIVE) != 0) {
    if (VERBSTORM_MAKE(outer, rdma_bind_addr, id, address->ai_src_addr) != 0) return errno;
    if (pd != nullptr) id->pd = pd;
    if (attributes != nullptr) ids_[id].request_qp.emplace(*attributes).qp_type = id->qp_type;
    return 0;
  }
  sockaddr* source = address->ai_src_len != 0 ? address->ai_src_addr : nullptr;
  if (VERBSTORM_MAKE(outer, rdma_resolve_addr, id, source, address->ai_dst_addr, endpoint_timeout_ms) != 0)
    return errno;
  if (const int error = await_event(outer, id)) return error;
  if (VERBSTORM_MAKE(outer, rdma_resolve_route, id, endpoint_timeout_ms) != 0) return errno;
  if (const int error = await_event(outer, id); error != 0 || attributes == nullptr) return error;
  attributes->qp_type = id->qp_type;
  return errno_if(VERBSTORM_MAKE(outer, rdma_create_qp, id, pd, attributes));
}

void Synchronous::create_ep(Invocation& call) {
  const auto& [made, address, pd, attributes] = call.args<Op::rdma_create_ep>();
  if (bench_.real && needs_the_library(*address)) return bench_.forward(call);
  rdma_cm_id* id = nullptr;
  int error = create(call, &id, nullptr, static_cast<rdma_port_space>(address->ai_port_space));
  if (error == 0 && (error = prepare(call, id)) != 0) destroy(call, id);
  if (error == 0) *made = id;
  call.answer(call, error);
}

void Synchronous::ack_last_event(const Invocation& outer, rdma_cm_id* id) {
  if (rdma_cm_event* last = std::exchange(id->event, nullptr)) VERBSTORM_MAKE(outer, rdma_ack_cm_event, last);
}

int Synchronous::fetch(Invocation& outer, rdma_cm_id* id, rdma_cm_event*& event) {
  ack_last_event(outer, id);
  return errno_if(VERBSTORM_MAKE(outer, rdma_get_cm_event, id->channel, &event));
}

int Synchronous::await_event(Invocation& outer, rdma_cm_id* id) {
  const int error = fetch(outer, id, id->event);
  return error != 0 ? error : error_in(*id->event);
}

void Synchronous::complete(Invocation& call) {
  switch (call.op) {
    case Op::rdma_accept:
      if (call.id->qp_type == IBV_QPT_UD) return ack_last_event(call, call.id);
      [[fallthrough]];
    case Op::rdma_resolve_addr:
    case Op::rdma_resolve_route:
    case Op::rdma_connect:
    case Op::rdma_disconnect:
    case Op::rdma_join_multicast:
    case Op::rdma_join_multicast_ex:
      call.answer(call, await_event(call, call.id));
      // An event's status is the peer's or the network's doing, and refuses nothing that the program asked.
      call.injected = call.error != 0;
      return;
    default:
      return;
  }
}

void Synchronous::get_request(Invocation& call) {
  rdma_cm_id* listener = call.id;
  if (!holds(listener)) return bench_.real ? bench_.forward(call) : call.answer(call, EINVAL);
  rdma_cm_event* event = nullptr;
  if (const int error = fetch(call, listener, event)) return call.answer(call, error);
  int error = error_in(*event);
  if (error == 0 && event->event != RDMA_CM_EVENT_CONNECT_REQUEST) error = EINVAL;
  if (std::optional<ibv_qp_init_attr> wanted = ids_[listener].request_qp; wanted && error == 0)
    error = errno_if(VERBSTORM_MAKE(call, rdma_create_qp, event->id, listener->pd, &*wanted));
  (error == 0 ? event->id : listener)->event = event;
  if (error == 0) *std::get<1>(call.args<Op::rdma_get_request>()) = event->id;
  call.answer(call, error);
}

int Synchronous::isolate(const Invocation& outer, rdma_cm_id* id) {
  rdma_event_channel* own = VERBSTORM_MAKE(outer, rdma_create_event_channel);
  if (own == nullptr) return errno;
  const int error = errno_if(VERBSTORM_MAKE(outer, rdma_migrate_id, id, own));
  if (error != 0) VERBSTORM_MAKE(outer, rdma_destroy_event_channel, own);
  if (error == 0) ids_[id] = {};
  return error;
}

void Synchronous::inherit(const Invocation& call, const rdma_cm_event& event) {
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST && holds(event.listen_id)) isolate(call, event.id);
}

void Synchronous::migrate(Invocation& call) {
  const auto& [id, channel] = call.args<Op::rdma_migrate_id>();
  if (!holds(id)) return call.answer(call, isolate(call, id));
  if (channel == nullptr || channel == id->channel) return call.answer(call, EINVAL);
  rdma_event_channel* own = id->channel;
  ack_last_event(call, id);
  const int error = errno_if(VERBSTORM_MAKE(call, rdma_migrate_id, id, channel));
  if (error == 0) {
    ids_.erase(id);
    VERBSTORM_MAKE(call, rdma_destroy_event_channel, own);
  }
  call.answer(call, error);
}

int Synchronous::destroy(const Invocation& outer, rdma_cm_id* id) {
  auto state = ids_.extract(id);  // The address may be another id's before the destroy has returned.
  rdma_event_channel* channel = id->channel;
  ack_last_event(outer, id);
  const int error = errno_if(VERBSTORM_MAKE(outer, rdma_destroy_id, id));
  if (error != 0) {
    ids_.insert(std::move(state));
  } else if (state) {
    VERBSTORM_MAKE(outer, rdma_destroy_event_channel, channel);
  }
  return error;
}

void Synchronous::destroy_id(Invocation& call) {
  call.answer(call, destroy(call, call.id));
}

void Synchronous::destroy_ep(Invocation& call) {
  if (call.id->qp != nullptr) VERBSTORM_MAKE(call, rdma_destroy_qp, call.id);
  if (call.id->srq != nullptr) VERBSTORM_MAKE(call, rdma_destroy_srq, call.id);
  destroy(call, call.id);
}

}  // namespace verbstorm::interpose
