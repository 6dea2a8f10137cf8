#pragma once

#include <cerrno>
#include <map>
#include <utility>

#include "sim/core/invariant.hpp"
#include "sim/fabric/cm/cm_objects.hpp"
#include "sim/fabric/profile.hpp"

namespace verbstorm::fabric {

// All of a fabric's state. Whatever takes a World needs the environment's lock.
struct World {
  World(Environment& its_environment, const Profile& its_profile, NetworkShape shape)
      : environment(its_environment), profile(its_profile), topology(its_environment, shape) {}

  Environment& environment;
  const Profile& profile;
  Topology topology;

  Arena arena;
  Pool<Device> devices{arena};
  Pool<Context> contexts{arena};
  Pool<Pd> pds{arena};
  Pool<Mr> mrs{arena};
  Pool<Mw> mws{arena};
  Pool<Ah> ahs{arena};
  Pool<CompChannel> comp_channels{arena};
  Pool<Cq> cqs{arena};
  Pool<Srq> srqs{arena};
  Pool<Qp> qps{arena};
  Pool<EventChannel> event_channels{arena};
  Pool<Event> events{arena};
  Pool<Id> ids{arena};
  Pool<Message, 0> messages{arena};

  std::pmr::vector<Id*> port_holders{&arena.blocks()};  // Listeners, and ids that chose their port.
  // Device lists that the program holds. Braces would make the resource the first element.
  std::pmr::vector<void*> lists = std::pmr::vector<void*>(&arena.blocks());
  std::pmr::vector<Signal*> signals{&arena.blocks()};
  // Of whoever listened there last. A machine that has died in silence does not even refuse.
  std::map<std::uint16_t, const Cable*> cable_by_port;
  std::uint16_t ephemeral_ports = 0;
  WaitQueue sleepers;  // For the rare waits: acks, a TCP handshake, a device's deletion.

  Duration data_latency() { return Duration(2'000 + environment.random() % 8'192); }
  Duration cm_latency() { return Duration(10'000 + environment.random() % 32'768); }

  // Sets `timer`, which is 0 again when `action` runs. Two pointers are all that std::function holds
  // without allocating, so the timer is named by its member.
  template <auto timer, auto action, typename Object>
  void start(Object& object, Time time) {
    stop(object.*timer);
    object.*timer = environment.call_at(time, [this, &object] {
      object.*timer = 0;
      action(*this, object);
    });
  }
  void stop(TimerId& timer) {
    if (timer != 0) environment.cancel(std::exchange(timer, 0));
  }

  void wake(WaitQueue& queue) { environment.notify_all(queue); }
  void await_acks(const AckCount& count, const char* what) {
    while (!count.settled()) environment.wait(sleepers, never, {what});
  }

  void set_ready(Signal& signal, bool ready) {
    if (signal.descriptor < 0) return;
    signal.ready = ready;
    environment.set_ready(signal.descriptor, Environment::Source::provider, ready);
    if (ready) wake(signal.readers);
  }
  void adopt(Signal& signal, int descriptor) {
    signal.descriptor = descriptor;
    signals.push_back(&signal);
  }
  void close(Signal& signal) {
    std::erase(signals, &signal);
    if (signal.descriptor >= 0) environment.close_signal(std::exchange(signal.descriptor, -1));
    wake(signal.readers);
  }
  // Returns 0 once `holder` has an event queued, or else why it never will. `error` tells of a dead device.
  template <typename Holder>
  int await_event(Holder& holder, const int& error, const char* what) {
    const Ref<Holder> still_there(&holder);
    while (still_there.get() != nullptr) {
      if (!holder.events.empty()) return 0;
      if (error != 0) return error;
      if (environment.is_nonblocking(holder.signal.descriptor)) return EAGAIN;
      environment.wait(holder.signal.readers, never, {what});
    }
    return EBADF;
  }
};

// How a function that returns an object fails.
inline std::nullptr_t refuse(int error) {
  errno = error;
  return nullptr;
}

inline Context* context_of(ibv_context* context) {
  if (context == nullptr) return nullptr;
  auto* extended = reinterpret_cast<std::byte*>(context) - offsetof(verbs_context, context);
  return static_cast<Context*>(reinterpret_cast<verbs_context*>(extended));
}

// The object behind a handle, or null if it is null or stale.
template <typename Object, typename Handle>
Object* live(Handle* handle) {
  auto* object = static_cast<Object*>(handle);
  return object != nullptr && object->live() ? object : nullptr;
}

template <typename Object>
Object& create_child(Pool<Object>& pool, Context& context) {
  Object& child = pool.create();
  child.owner = &context;
  child.context = &context.context;
  ++context.children;
  return child;
}

// Returns what the destroy call should: on a dead device it reports the error, though the object goes.
template <typename Object>
int destroy_child(Pool<Object>& pool, Object& child) {
  invariant(child.owner->children > 0, "a context counts each of its objects");
  --child.owner->children;
  pool.destroy(child);
  return child.owner->error;
}

// What a destroy returns when its object is in use.
inline int busy(const Child& child, int error = EBUSY) {
  return child.owner->error != 0 ? child.owner->error : error;
}

}  // namespace verbstorm::fabric
