#include "sim/fabric/fabric.hpp"

#include <mutex>

#include "sim/core/failure.hpp"
#include "sim/fabric/entry.hpp"
#include "sim/fabric/network/simulated_network.hpp"
#include "sim/fabric/verbs/verbs.hpp"

namespace verbstorm {

Fabric::Fabric(Environment& environment, const Profile& profile, NetworkShape shape)
    : world_(std::make_unique<fabric::World>(environment, profile, shape)),
      network_(std::make_unique<fabric::SimulatedNetwork>(*world_)) {
  if (fabric::current_world != nullptr)
    throw RigBroke("a process can have only one simulated fabric at a time");
  for (fabric::Port& port : world_->topology.ports()) {
    if (!shape.one_host || port.side == Side::client) fabric::plug_in(*world_, port);
  }
  fabric::current_world = world_.get();
}

Fabric::~Fabric() {
  fabric::World& world = *world_;
  const std::lock_guard guard(world.environment);
  fabric::current_world = nullptr;
  const auto stop_timer = [&](auto& object) { world.stop(object.timer); };
  world.qps.for_each([&](fabric::Qp& qp) { fabric::stop_timers(world, qp); });
  world.ids.for_each(stop_timer);
  world.messages.for_each(stop_timer);
  while (!world.signals.empty()) world.close(*world.signals.back());
  for (void* list : world.lists) ::operator delete(list);
}

Network& Fabric::network() {
  return *network_;
}

std::size_t Fabric::live_objects() const {
  fabric::World& world = *world_;
  const std::lock_guard guard(world.environment);
  std::size_t default_pds = 0;
  world.devices.for_each(
      [&](const fabric::Device& device) { default_pds += device.default_pd != nullptr ? 1 : 0; });
  return world.pds.size() - default_pds + world.mrs.size() + world.mws.size() + world.ahs.size() +
         world.comp_channels.size() + world.cqs.size() + world.srqs.size() + world.qps.size() +
         world.event_channels.size() + world.events.size() + world.ids.size();
}

}  // namespace verbstorm
