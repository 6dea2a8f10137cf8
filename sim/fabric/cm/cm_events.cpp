// Event channels, and the work that librdmacm does when it hands an event over.

#include <sanitizer/asan_interface.h>

#include "sim/fabric/cm/cm.hpp"

#include "sim/core/invariant.hpp"

namespace verbstorm::fabric {
namespace {

Event* queue(World& world, Id& charged_to, Id& subject, rdma_cm_event_type type, int status) {
  EventChannel* channel = charged_to.events_to.get();
  if (channel == nullptr) return nullptr;
  Event& event = world.events.create();
  event.id = event.subject = &subject;
  event.charged_to = &charged_to;
  event.event = type;
  event.status = status;
  channel->events.push(event);
  world.set_ready(channel->signal, true);
  return &event;
}

void update_readiness(World& world, EventChannel& channel) {
  if (channel.events.empty()) world.set_ready(channel.signal, false);
}

void drop(World& world, Event& event) {
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    invariant(event.charged_to->waiting_requests > 0, "a listener counts each request that waits");
    --event.charged_to->waiting_requests;
    if (event.subject->live()) destroy_id(world, *event.subject);
  }
  world.events.destroy(event);
}

Fifo<Event> take_events(World& world, Id& id) {
  Fifo<Event> taken;
  EventChannel* channel = id.events_to.get();
  if (channel == nullptr || channel->events.empty()) return taken;
  channel->events.extract_if(
      [&](const Event& event) { return event.charged_to == &id || event.subject == &id; },
      [&](Event& event) { taken.push(event); });
  update_readiness(world, *channel);
  return taken;
}

void fail(Event& event, rdma_cm_event_type type, int error) {
  event.event = type;
  event.status = -error;
}

void hand_over_request(World& world, Event& event) {
  Id& listener = *event.charged_to;
  Id& child = *event.subject;
  invariant(listener.waiting_requests > 0, "a listener counts each request that waits");
  --listener.waiting_requests;
  child.context = listener.context;
  set_channel(child, *listener.events_to.get());
  publish(world, child);
}

// With a QP of its own, the client's library finishes the handshake before the program hears of it.
void hand_over_response(World& world, Event& event) {
  Id& id = *event.subject;
  if (id.qp == nullptr) return;
  int error = move_qp(world, id, {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS});
  if (error == 0) error = send_ready(world, id);
  event.event = RDMA_CM_EVENT_ESTABLISHED;
  if (error == 0) return;
  move_qp(world, id, {IBV_QPS_ERR});
  fail(event, RDMA_CM_EVENT_CONNECT_ERROR, error);
}

void hand_over(World& world, Event& event) {
  Id& id = *event.subject;
  switch (event.event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      if (const int error = publish(world, id)) fail(event, RDMA_CM_EVENT_ADDR_ERROR, error);
      break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      if (const int error = publish(world, id)) fail(event, RDMA_CM_EVENT_ROUTE_ERROR, error);
      break;
    case RDMA_CM_EVENT_CONNECT_REQUEST:
      hand_over_request(world, event);
      break;
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
      hand_over_response(world, event);
      break;
    case RDMA_CM_EVENT_REJECTED:
      move_qp(world, id, {IBV_QPS_ERR});
      break;
    default:
      break;
  }
}

}  // namespace

rdma_event_channel* create_event_channel(World& world) {
  const int descriptor = world.environment.open_signal();
  if (descriptor < 0) return refuse(EMFILE);
  EventChannel& channel = world.event_channels.create();
  channel.fd = descriptor;
  world.adopt(channel.signal, descriptor);
  return &channel;
}

// Closing the descriptor ends the kernel's side of every id that is still on it.
void destroy_event_channel(World& world, EventChannel& channel) {
  if (channel.users != 0) {
    world.ids.for_each([&](Id& id) {
      if (id.events_to.get() != &channel) return;
      abandon(world, id);
      purge_events(world, id);
    });
  }
  world.close(channel.signal);
  world.event_channels.destroy(channel);
}

int get_cm_event(World& world, EventChannel& channel, rdma_cm_event*& event) {
  constexpr int no_error = 0;
  if (const int error = world.await_event(channel, no_error, "a CM event")) return error;
  Event& next = channel.events.pop();
  update_readiness(world, channel);
  next.fetched = true;
  ++next.charged_to->events.fetched;
  hand_over(world, next);
  event = &next;
  return 0;
}

int ack_cm_event(World& world, Event& event) {
  if (!event.fetched) return EINVAL;
  ++event.charged_to->events.acked;
  world.wake(world.sleepers);
  // The real library frees the event, and its private data with it.
  event.data.bytes.fill(0xdd);
  ASAN_POISON_MEMORY_REGION(&event.data, sizeof event.data);
  world.events.destroy(event);
  return 0;
}

void set_channel(Id& id, EventChannel& channel) {
  if (EventChannel* old = id.events_to.get()) --old->users;
  ++channel.users;
  id.events_to = &channel;
  id.channel = &channel;
}

int migrate_id(World& world, Id& id, EventChannel& channel) {
  if (id.events_to.get() == nullptr) return EINVAL;
  Fifo<Event> moving = take_events(world, id);
  set_channel(id, channel);
  while (!moving.empty()) channel.events.push(moving.pop());
  if (!channel.events.empty()) world.set_ready(channel.signal, true);
  // Events fetched from the new channel meanwhile do not count.
  const std::uint32_t reported = id.events.fetched;
  const Ref<Id> still_there(&id);
  while (still_there.get() != nullptr && id.events.acked < reported) {
    world.environment.wait(world.sleepers, never, {"the ack of a CM event"});
  }
  return 0;
}

Event* announce(World& world, Id& id, rdma_cm_event_type type, int status) {
  return id.silent ? nullptr : queue(world, id, id, type, status);
}

void announce_request(World& world, Id& listener, Id& child, const PrivateData& data, std::size_t padded) {
  Event* event = queue(world, listener, child, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
  event->listen_id = &listener;
  ++listener.waiting_requests;
  describe_peer(event, data, padded);
}

void describe_peer(Event* event, const PrivateData& data, std::size_t padded) {
  if (event == nullptr) return;
  std::copy_n(data.bytes.begin(), data.size, event->data.bytes.begin());
  const auto size = std::max(data.size, static_cast<std::uint8_t>(padded));
  const void* bytes = size != 0 ? event->data.bytes.data() : nullptr;
  const Offer& peer = event->subject->peer_offer;
  if (event->subject->datagram()) {
    event->param.ud = {.private_data = bytes, .private_data_len = size};
    return;
  }
  // The peer's depths are turned round, ready to be passed to rdma_accept.
  event->param.conn = {.private_data = bytes,
                       .private_data_len = size,
                       .responder_resources = peer.initiator_depth,
                       .initiator_depth = peer.responder_resources,
                       .flow_control = peer.flow_control,
                       .retry_count = peer.retry_count,
                       .rnr_retry_count = peer.rnr_retry_count,
                       .srq = peer.srq,
                       .qp_num = peer.qp_number};
}

void purge_events(World& world, Id& id) {
  for (Fifo<Event> taken = take_events(world, id); !taken.empty();) drop(world, taken.pop());
}

}  // namespace verbstorm::fabric
