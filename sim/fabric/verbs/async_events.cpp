#include "sim/core/events.hpp"
#include "sim/fabric/verbs/verbs.hpp"

namespace verbstorm::fabric {
namespace {

void queue(World& world, Context& context, const ibv_async_event& event, AckCount* count) {
  if (context.error != 0) return;
  context.events.push(*new (world.arena.take(sizeof(AsyncEvent))) AsyncEvent{nullptr, event, count});
  world.set_ready(context.signal, true);
}

void update_readiness(World& world, Context& context) {
  if (context.events.empty() && context.error == 0) world.set_ready(context.signal, false);
}

template <typename Object, typename Handle>
AckCount* count_of(Handle* handle) {
  auto* object = static_cast<Object*>(handle);
  return object != nullptr && object->life != Pooled::Life::free ? &object->async_events : nullptr;
}

AckCount* count_of(const ibv_async_event& event) {
  switch (element_kind(event.event_type)) {
    case ObjectKind::cq:
      return count_of<Cq>(event.element.cq);
    case ObjectKind::qp:
      return count_of<Qp>(event.element.qp);
    case ObjectKind::srq:
      return count_of<Srq>(event.element.srq);
    default:
      return nullptr;
  }
}

}  // namespace

void raise(World& world, Qp& qp, ibv_event_type type) {
  queue(world, *qp.owner, {.element = {.qp = &qp}, .event_type = type}, &qp.async_events);
}

void raise(World& world, Cq& cq, ibv_event_type type) {
  queue(world, *cq.owner, {.element = {.cq = &cq}, .event_type = type}, &cq.async_events);
}

void raise(World& world, Srq& srq, ibv_event_type type) {
  queue(world, *srq.owner, {.element = {.srq = &srq}, .event_type = type}, &srq.async_events);
}

void raise(World& world, Device& device, ibv_event_type type, const Cable* cable) {
  ibv_async_event event{.event_type = type};
  event.element.port_num = type == IBV_EVENT_DEVICE_FATAL ? 0 : 1;
  world.contexts.for_each([&](Context& context) {
    if (context.device == &device && context.cable == cable) queue(world, context, event, nullptr);
  });
}

void settle_async_events(World& world, Context& context, AckCount& count) {
  if (!context.events.empty()) {
    context.events.extract_if([&](const AsyncEvent& event) { return event.count == &count; },
                              [&](AsyncEvent& event) { world.arena.give(&event, sizeof event); });
    update_readiness(world, context);
  }
  if (context.error == 0) world.await_acks(count, "the ack of an asynchronous event");
}

int get_async_event(World& world, Context& context, ibv_async_event& event) {
  if (const int error = world.await_event(context, context.error, "an asynchronous event")) return error;
  AsyncEvent& queued = context.events.pop();
  event = queued.event;
  if (queued.count != nullptr) ++queued.count->fetched;
  world.arena.give(&queued, sizeof queued);
  update_readiness(world, context);
  return 0;
}

void ack_async_event(World& world, ibv_async_event& event) {
  if (AckCount* count = count_of(event)) {
    ++count->acked;
    world.wake(world.sleepers);
  }
}

}  // namespace verbstorm::fabric
