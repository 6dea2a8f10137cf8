// InfiniBand's connection manager: request, reply and ready; disconnect and its reply. They are datagrams,
// and whoever waits for an answer sends again.

#include "sim/fabric/cm/cm.hpp"

namespace verbstorm::fabric {
namespace {

using State = Id::State;
using Type = Message::Type;

// Linux's values for RoCE.
constexpr Duration response_timeout = std::chrono::milliseconds(4'830);
constexpr Duration extended_timeout = std::chrono::milliseconds(66'048);  // After an MRA.
constexpr std::uint8_t max_resends = 15;
constexpr Duration timewait = std::chrono::milliseconds(537);

// The specification's reasons for a rejection, and its statuses for a refused datagram service.
constexpr int peer_gave_up = 4;
constexpr int no_such_service = 8;
constexpr int consumer_refused = 28;
constexpr int datagram_unsupported = 1;
constexpr int datagram_refused = 2;

// Private data always arrives at its field's full size. A request by IP address has a header in the field.
std::size_t room_in(Type type, bool datagram, sa_family_t family) {
  const std::size_t header = family == AF_IB ? 0 : 36;
  if (type == Type::request) return (datagram ? 216 : 92) - header;
  if (datagram) return 136;
  return type == Type::reply ? 196 : 148;
}

std::size_t room_in(Type type, const Id& id) {
  return room_in(type, id.datagram(), id.local.family);
}

void deliver(World& world, Message& message);

void send(World& world, Message& message) {
  const Id* sender = message.from.get();
  if ((sender != nullptr && sender->device->cut_off) || !world.topology.carries(message.route)) {
    return world.messages.destroy(message);
  }
  world.start<&Message::timer, deliver>(message, arrival_time(world, message));
}

void send(World& world, Id& id, Type type) {
  send(world, compose(world, id, type));
}

void send_reject(World& world, Message& message, int reason) {
  message.reason = reason;
  send(world, message);
}

void settle(World& world, Id& id, State state) {
  world.stop(id.timer);
  id.state = state;
}

void leave_timewait(World& world, Id& id) {
  id.state = State::closed;
  announce(world, id, RDMA_CM_EVENT_TIMEWAIT_EXIT);
}

void enter_timewait(World& world, Id& id) {
  id.state = State::timewait;
  world.start<&Id::timer, leave_timewait>(id, world.environment.now() + timewait);
}

// Sends the message that the id's state is waiting to have answered.
void insist(World& world, Id& id) {
  const bool disconnecting = id.state == State::disconnect_sent;
  if (id.attempts++ <= max_resends) {
    send(world, id, disconnecting ? Type::disconnect : id.passive ? Type::reply : Type::request);
    const Duration timeout = id.asked_to_wait ? extended_timeout : response_timeout;
    return world.start<&Id::timer, insist>(id, world.environment.now() + timeout);
  }
  announce(world, id, disconnecting ? RDMA_CM_EVENT_DISCONNECTED : RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
  disconnecting ? enter_timewait(world, id) : settle(world, id, State::closed);
}

void begin(World& world, Id& id, State state) {
  id.state = state;
  id.attempts = 0;
  id.asked_to_wait = false;
  insist(world, id);
}

void on_request(World& world, const Message& message) {
  if (Id* child = message.to.get(); child != nullptr && child->state < State::closed) {  // A repeat.
    if (child->state == State::reply_sent) send(world, *child, Type::reply);
    if (child->state == State::request_received && !child->datagram()) send(world, *child, Type::wait);
    return;
  }
  if (Id* listener = find_listener(world, message.port_space, message.destination)) {
    admit(world, *listener, message, room_in(Type::request, message.datagram, message.source.family));
    return;
  }
  send_reject(world, compose_answer(world, message, Type::reject),
              message.datagram ? datagram_unsupported : no_such_service);
}

void on_datagram_reply(World& world, Id& id, const Message& message) {
  settle(world, id, State::closed);
  Event* event = announce(world, id, RDMA_CM_EVENT_ESTABLISHED);
  if (event == nullptr) return;
  describe_peer(event, message.data, room_in(Type::reply, id));
  event->param.ud.ah_attr = address_vector(world, id);
  event->param.ud.qp_num = message.offer.qp_number;
  event->param.ud.qkey = RDMA_UDP_QKEY;
}

void on_reply(World& world, Id& id, const Message& message) {
  if (id.state == State::connected) return send(world, id, Type::ready);  // The first one was lost.
  if (id.state == State::reply_received) return send(world, id, Type::wait);
  if (id.state != State::request_sent) return;
  if (id.datagram()) return on_datagram_reply(world, id, message);
  settle(world, id, State::reply_received);
  id.peer = message.from;
  id.peer_offer = message.offer;
  id.peer_offer.retry_count = 0;  // A reply has no such field.
  describe_peer(announce(world, id, RDMA_CM_EVENT_CONNECT_RESPONSE), message.data, room_in(Type::reply, id));
}

// "Message receipt acknowledged": the answer to a repeat of what the peer's program is still thinking about.
void on_wait(World& world, Id& id) {
  if (id.state != State::request_sent && id.state != State::reply_sent) return;
  if (std::exchange(id.asked_to_wait, true)) return;
  world.start<&Id::timer, insist>(id, world.environment.now() + extended_timeout);
}

void on_ready(World& world, Id& id) {
  if (id.state != State::reply_sent) return;
  settle(world, id, State::connected);
  announce(world, id, RDMA_CM_EVENT_ESTABLISHED);
}

void on_reject(World& world, Id& id, const Message& message) {
  if (id.state < State::request_sent || id.state > State::disconnect_sent) return;
  settle(world, id, State::closed);
  const auto type = id.datagram() ? RDMA_CM_EVENT_UNREACHABLE : RDMA_CM_EVENT_REJECTED;
  describe_peer(announce(world, id, type, message.reason), message.data, room_in(Type::reject, id));
}

void on_disconnect(World& world, Id* id, const Message& message) {
  if (id == nullptr || id->state >= State::timewait) {
    return send(world, compose_answer(world, message, Type::disconnect_reply));
  }
  if (id->state != State::connected && id->state != State::reply_sent && id->state != State::disconnect_sent)
    return;
  settle(world, *id, State::disconnect_received);
  announce(world, *id, RDMA_CM_EVENT_DISCONNECTED);
}

void on_disconnect_reply(World& world, Id& id) {
  if (id.state == State::disconnect_sent) announce(world, id, RDMA_CM_EVENT_DISCONNECTED);
  if (id.state == State::disconnect_sent || id.state == State::disconnect_received) enter_timewait(world, id);
}

void dispatch(World& world, const Message& message) {
  if (message.type == Type::request) return on_request(world, message);
  Id* id = addressee(world, message);
  if (message.type == Type::disconnect) return on_disconnect(world, id, message);
  if (id == nullptr) return;
  if (message.type == Type::reply) on_reply(world, *id, message);
  if (message.type == Type::wait) on_wait(world, *id);
  if (message.type == Type::ready) on_ready(world, *id);
  if (message.type == Type::reject) on_reject(world, *id, message);
  if (message.type == Type::disconnect_reply) on_disconnect_reply(world, *id);
}

void deliver(World& world, Message& message) {
  if (message.route.to->port->device != nullptr) dispatch(world, message);
  world.messages.destroy(message);
}

int connect_over_ib(World& world, Id& id) {
  if (id.data.size > room_in(Type::request, id)) return EINVAL;
  begin(world, id, State::request_sent);
  return 0;
}

void refuse_peer(World& world, Id& id, int reason) {
  send_reject(world, compose(world, id, Type::reject), id.datagram() ? datagram_refused : reason);
  settle(world, id, State::closed);
}

int accept_over_ib(World& world, Id& id) {
  if (id.state != State::request_received) return EINVAL;
  if (!id.datagram()) {
    if (const int error = move_qp(world, id, {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS})) return error;
  }
  if (id.data.size > room_in(Type::reply, id)) {  // The kernel turns a failed accept into a rejection.
    id.data.size = 0;
    move_qp(world, id, {IBV_QPS_ERR});
    refuse_peer(world, id, consumer_refused);
    return EINVAL;
  }
  id.silent = false;
  if (id.datagram()) {
    send(world, id, Type::reply);
    settle(world, id, State::closed);
  } else {
    begin(world, id, State::reply_sent);
  }
  return 0;
}

int reject_over_ib(World& world, Id& id) {
  if (id.state > State::reply_received || id.data.size > room_in(Type::reject, id)) return EINVAL;
  refuse_peer(world, id, consumer_refused);
  return 0;
}

int disconnect_over_ib(World& world, Id& id) {
  if (id.state == State::connected) begin(world, id, State::disconnect_sent);
  if (id.state == State::disconnect_received) {
    send(world, id, Type::disconnect_reply);
    enter_timewait(world, id);
  }
  return 0;
}

void abandon_over_ib(World& world, Id& id) {
  id.data.size = 0;
  if (id.state == State::connected) return send(world, id, Type::disconnect);
  if (id.state == State::disconnect_received) return send(world, id, Type::disconnect_reply);
  if (id.state == State::request_sent && !id.datagram()) return refuse_peer(world, id, peer_gave_up);
  if (id.state >= State::request_received && id.state <= State::reply_received) {
    refuse_peer(world, id, consumer_refused);
  }
}

}  // namespace

const Transport infiniband_cm{connect_over_ib, accept_over_ib, reject_over_ib, disconnect_over_ib,
                              abandon_over_ib};

int send_ready(World& world, Id& id) {
  if (id.state != State::reply_received) return wrong_state(id);
  id.state = State::connected;
  send(world, id, Type::ready);
  return 0;
}

}  // namespace verbstorm::fabric
