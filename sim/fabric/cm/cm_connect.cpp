// Making and ending connections: what librdmacm does on any transport, and what the transports share.

#include <cstring>

#include "sim/fabric/cm/cm.hpp"

namespace verbstorm::fabric {
namespace {

using State = Id::State;

constexpr std::uint8_t max_retries = 7;
constexpr rdma_conn_param defaults{.responder_resources = RDMA_MAX_RESP_RES,
                                   .initiator_depth = RDMA_MAX_INIT_DEPTH,
                                   .retry_count = max_retries,
                                   .rnr_retry_count = max_retries};

void keep_data(Id& id, const void* data, std::uint8_t size) {
  id.data.size = data != nullptr ? size : 0;
  if (id.data.size != 0) std::memcpy(id.data.bytes.data(), data, size);
}

// `most` holds the depths to use where the program asks for as much as possible.
int make_offer(World& world, Id& id, const rdma_conn_param& given, Offer most) {
  const Qp* qp = qp_of(id);
  if (id.qp != nullptr && qp == nullptr) return EINVAL;
  const auto depth = [](std::uint8_t asked, std::uint8_t limit) {
    return asked == RDMA_MAX_RESP_RES ? limit : asked;
  };
  const Offer offer{.qp_number = qp != nullptr ? qp->number : given.qp_num,
                    .responder_resources = depth(given.responder_resources, most.responder_resources),
                    .initiator_depth = depth(given.initiator_depth, most.initiator_depth),
                    .flow_control = given.flow_control,
                    .retry_count = std::min(given.retry_count, max_retries),
                    .rnr_retry_count = std::min(given.rnr_retry_count, max_retries),
                    .srq = qp != nullptr ? static_cast<std::uint8_t>(qp->shared != nullptr) : given.srq};
  if (std::max(offer.responder_resources, offer.initiator_depth) > world.profile.max_reads) return EINVAL;
  id.offer = offer;
  keep_data(id, given.private_data, given.private_data_len);
  return 0;
}

}  // namespace

int connect(World& world, Id& id, rdma_conn_param* parameters) {
  if (id.ps == RDMA_PS_TCP && id.qp == nullptr && parameters == nullptr) return EINVAL;
  if (id.state != State::route_resolved) return wrong_state(id);
  const Offer most{.responder_resources = world.profile.max_reads,
                   .initiator_depth = world.profile.max_reads};
  if (const int error = make_offer(world, id, parameters != nullptr ? *parameters : defaults, most))
    return error;
  if (const auto known = world.cable_by_port.find(id.remote.port); known != world.cable_by_port.end())
    id.path.far = known->second;
  return transport(world).connect(world, id);
}

int accept(World& world, Id& id, rdma_conn_param* parameters) {
  if (id.state == State::reply_received) return establish(world, id);
  if (!id.passive || id.state == State::removed || (id.qp == nullptr && parameters == nullptr))
    return wrong_state(id);
  if (id.state == State::request_received) {
    const Offer most{.responder_resources = id.peer_offer.initiator_depth,
                     .initiator_depth = id.peer_offer.responder_resources};
    if (const int error = make_offer(world, id, parameters != nullptr ? *parameters : defaults, most))
      return error;
  }
  return transport(world).accept(world, id);
}

int reject(World& world, Id& id, const void* data, std::uint8_t size) {
  if (id.state < State::request_sent || id.state == State::removed) return wrong_state(id);
  const PrivateData offered = id.data;
  keep_data(id, data, size);
  const int error = transport(world).reject(world, id);
  if (error != 0) id.data = offered;
  return error;
}

int establish(World& world, Id& id) {
  return id.qp != nullptr ? EINVAL : send_ready(world, id);
}

int notify(World& world, Id& id, ibv_event_type event) {
  if (world.profile.iwarp || event != IBV_EVENT_COMM_EST) return EINVAL;
  if (id.state == State::connected) return EISCONN;
  if (id.state != State::reply_sent) return wrong_state(id);
  world.stop(id.timer);
  id.state = State::connected;
  announce(world, id, RDMA_CM_EVENT_ESTABLISHED);
  return 0;
}

int disconnect(World& world, Id& id) {
  if (id.verbs == nullptr) return EINVAL;
  if (const int error = move_qp(world, id, {world.profile.iwarp ? IBV_QPS_SQD : IBV_QPS_ERR})) return error;
  return send_disconnect(world, id);
}

int send_disconnect(World& world, Id& id) {
  if (id.state < State::request_sent || id.state == State::removed) return wrong_state(id);
  return transport(world).disconnect(world, id);
}

Message& compose(World& world, Id& id, Message::Type type) {
  Message& message = world.messages.create();
  message.type = type;
  message.route = id.path;
  message.from = &id;
  message.to = id.peer;
  message.port_space = id.ps;
  message.datagram = id.datagram();
  message.source = id.local;
  message.destination = id.remote;
  message.offer = id.offer;
  if (type == Message::Type::request || type == Message::Type::reply || type == Message::Type::reject) {
    message.data = id.data;
  }
  return message;
}

Message& compose_answer(World& world, const Message& asked, Message::Type type) {
  Message& message = world.messages.create();
  message.type = type;
  message.route = asked.route.reversed();
  message.from = asked.to;
  message.to = asked.from;
  return message;
}

Time arrival_time(World& world, const Message& message) {
  const Time time = world.environment.now() + world.cm_latency();
  Id* sender = message.from.get();
  return sender != nullptr ? sender->last_due = std::max(sender->last_due, time) : time;
}

Id* addressee(World& world, const Message& message) {
  Id* found = message.to.get();
  if (message.to == Ref<Id>()) {  // The sender gave up before it had heard who took its request.
    world.ids.for_each([&](Id& id) {
      if (id.passive && id.peer == message.from) found = &id;
    });
  }
  return found != nullptr && found->state != State::removed ? found : nullptr;
}

bool admit(World& world, Id& listener, const Message& request, std::size_t padded) {
  if (listener.waiting_requests >= listener.backlog) return false;
  Id& child = world.ids.create();
  attach(child, *request.route.to->port->device);
  child.ps = listener.ps;
  child.qp_type = request.datagram ? IBV_QPT_UD : IBV_QPT_RC;
  child.state = State::request_received;
  child.passive = child.silent = true;
  child.local = request.destination;
  child.remote = request.source;
  child.path = request.route.reversed();
  child.path.near = listener.path.near;
  child.peer = request.from;
  child.peer_offer = request.offer;
  child.offer = {.responder_resources = request.offer.initiator_depth,
                 .initiator_depth = request.offer.responder_resources};
  if (Id* requester = request.from.get()) {
    requester->peer = &child;
    requester->path.far = child.path.near;
  }
  announce_request(world, listener, child, request.data, padded);
  return true;
}

}  // namespace verbstorm::fabric
