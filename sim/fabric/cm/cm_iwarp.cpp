// iWARP's connection manager: a TCP connection, one request and its reply, and then the QP owns the stream.

#include "sim/fabric/cm/cm.hpp"

namespace verbstorm::fabric {
namespace {

using State = Id::State;
using Type = Message::Type;

constexpr Duration reply_timeout = std::chrono::seconds(10);
constexpr int max_syns = 7;

void deliver_segment(World& world, Message& message);

void send_segment(World& world, Message& message) {
  world.start<&Message::timer, deliver_segment>(message, arrival_time(world, message));
}

void send_segment(World& world, Id& id, Type type) {
  if (!id.device->cut_off) send_segment(world, compose(world, id, type));
}

// Ends the id's side of the connection, and with it the QP.
void close(World& world, Id& id) {
  world.stop(id.timer);
  id.state = State::closed;
  world.wake(world.sleepers);
  Qp* qp = find_qp(world, id.offer.qp_number);
  if (qp == nullptr || qp->stream.get() != &id) return;
  qp->stream = {};
  enter_error(world, *qp);
}

void hang_up(World& world, Id& id) {
  if (id.state == State::connected) announce(world, id, RDMA_CM_EVENT_DISCONNECTED);
  send_segment(world, id, Type::disconnect);
  close(world, id);
}

Qp* idle_qp(World& world, const Id& id) {
  Qp* qp = find_qp(world, id.offer.qp_number);
  const bool idle = qp != nullptr && (qp->in(IBV_QPS_RESET) || qp->in(IBV_QPS_INIT));
  return idle && qp->owner->device == id.device ? qp : nullptr;
}

void start_stream(World& world, Id& id, Qp& qp) {
  world.stop(id.timer);
  id.state = State::connected;
  qp.stream = &id;
  qp.route = id.path;
  qp.last_due = id.last_due;  // Data follows the reply.
  qp.attributes.qp_state = IBV_QPS_RTS;
  qp.attributes.dest_qp_num = id.peer_offer.qp_number;
  qp.attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
  world.wake(world.sleepers);
}

void give_up_connection(World& world, Id& id) {
  announce(world, id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
  hang_up(world, id);
}

Id* listener_for(World& world, const Route& path, rdma_port_space space, const Address& address) {
  return path.to->port->device != nullptr ? find_listener(world, space, address) : nullptr;
}

void on_mpa_request(World& world, const Message& message) {
  Id* listener = listener_for(world, message.route, message.port_space, message.destination);
  if (message.from.get() == nullptr || message.from.get()->state != State::request_sent) return;
  if (listener == nullptr || !admit(world, *listener, message, 0)) {
    send_segment(world, compose_answer(world, message, Type::reject));
  }
}

void on_mpa_reply(World& world, Id& id, const Message& message) {
  id.peer_offer = message.offer;
  Qp* qp = idle_qp(world, id);
  if (qp == nullptr) {
    announce(world, id, RDMA_CM_EVENT_CONNECT_ERROR, -EINVAL);
    return hang_up(world, id);
  }
  start_stream(world, id, *qp);
  describe_peer(announce(world, id, RDMA_CM_EVENT_ESTABLISHED), message.data, 0);
}

void dispatch_segment(World& world, const Message& message) {
  if (message.type == Type::request) return on_mpa_request(world, message);
  Id* id = addressee(world, message);
  if (id == nullptr) return;
  if (id->state == State::request_sent) {
    if (message.type == Type::reply) return on_mpa_reply(world, *id, message);
    describe_peer(announce(world, *id, RDMA_CM_EVENT_REJECTED, -ECONNRESET), message.data, 0);
    close(world, *id);
  } else if (id->state == State::request_received) {
    id->state = State::disconnect_received;
  } else if (id->state == State::connected) {
    announce(world, *id, RDMA_CM_EVENT_DISCONNECTED);
    close(world, *id);
  }
}

void deliver_segment(World& world, Message& message) {
  if (world.topology.carries(message.route)) {
    dispatch_segment(world, message);
  } else if (message.attempts < tcp_retries) {
    return world.start<&Message::timer, deliver_segment>(
        message, world.environment.now() + tcp_backoff(message.attempts++));
  }
  world.messages.destroy(message);
}

// The TCP handshake happens inside rdma_connect, which sleeps for as long as it takes.
int shake_hands(World& world, Id& id) {
  const Ref<Id> still_there(&id);
  for (int syn = 0; syn < max_syns; ++syn) {
    if (world.topology.carries(id.path) && world.topology.carries(id.path.reversed())) {
      return listener_for(world, id.path, id.ps, id.remote) != nullptr ? 0 : ECONNREFUSED;
    }
    const Time again = world.environment.now() + std::chrono::seconds(1 << syn);
    while (world.environment.wait(world.sleepers, again, {"a TCP handshake"}) &&
           world.environment.now() < again) {
    }
    if (still_there.get() == nullptr || id.state != State::route_resolved) return ECONNABORTED;
  }
  return ETIMEDOUT;
}

int connect_over_tcp(World& world, Id& id) {
  if (idle_qp(world, id) == nullptr) return EINVAL;
  if (const int error = shake_hands(world, id)) return error;
  if (Qp* qp = idle_qp(world, id)) qp->stream = &id;
  id.state = State::request_sent;
  send_segment(world, id, Type::request);
  world.start<&Id::timer, give_up_connection>(id, world.environment.now() + reply_timeout);
  return 0;
}

int accept_over_tcp(World& world, Id& id) {
  if (id.state == State::disconnect_received) return ECONNRESET;
  Qp* qp = idle_qp(world, id);
  if (id.state != State::request_received || qp == nullptr) return EINVAL;
  id.silent = false;
  send_segment(world, id, Type::reply);
  start_stream(world, id, *qp);
  announce(world, id, RDMA_CM_EVENT_ESTABLISHED);
  return 0;
}

int reject_over_tcp(World& world, Id& id) {
  if (id.state == State::disconnect_received) return ECONNRESET;
  if (id.state != State::request_received) return EINVAL;
  send_segment(world, id, Type::reject);
  close(world, id);
  return 0;
}

void finish_sending(World& world, const Id& id) {
  Qp* qp = id.state == State::connected ? find_qp(world, id.offer.qp_number) : nullptr;
  if (qp != nullptr) catch_up(world, *qp);
}

int disconnect_over_tcp(World& world, Id& id) {
  await_attempt(world, id);
  if (!id.live()) return EINVAL;
  finish_sending(world, id);
  if (id.state == State::connected) hang_up(world, id);
  return 0;
}

void abandon_over_tcp(World& world, Id& id) {
  finish_sending(world, id);
  if (id.state >= State::request_sent && id.state <= State::connected) hang_up(world, id);
}

}  // namespace

const Transport iwarp_cm{connect_over_tcp, accept_over_tcp, reject_over_tcp, disconnect_over_tcp,
                         abandon_over_tcp};

Duration tcp_backoff(std::uint8_t attempts) {
  return std::min<Duration>(std::chrono::milliseconds(200 << attempts), std::chrono::seconds(120));
}

void end_stream(World& world, Qp& qp) {
  Id* id = qp.stream.get();
  if (id == nullptr || id->state != State::connected) return;
  qp.stream = {};
  hang_up(world, *id);
}

void await_attempt(World& world, Id& id) {
  const Ref<Id> still_there(&id);
  while (world.profile.iwarp && still_there.get() != nullptr && id.state == State::request_sent) {
    world.environment.wait(world.sleepers, never, {"the answer to an iWARP connection request"});
  }
}

}  // namespace verbstorm::fabric
