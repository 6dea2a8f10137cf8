#include "sim/fabric/network/simulated_network.hpp"

#include <arpa/inet.h>

#include <mutex>

#include "sim/fabric/cm/cm.hpp"

namespace verbstorm::fabric {
namespace {

// A real deletion would wait for ever for a program that holds on to the device.
constexpr Duration deletion_patience = std::chrono::seconds(10);

// The kernel takes the device from under the program: all work stops, and nothing completes.
void disassociate(World& world, Device& device) {
  world.qps.for_each([&](Qp& qp) {
    if (qp.owner->device == &device) discard_work(world, qp);
  });
  raise(world, device, IBV_EVENT_DEVICE_FATAL);
  world.contexts.for_each([&](Context& context) {
    if (context.device != &device || context.error != 0) return;
    context.error = EIO;
    world.set_ready(context.signal, true);
  });
  world.comp_channels.for_each([&](CompChannel& channel) {
    if (channel.owner->device == &device) world.set_ready(channel.signal, true);
  });
}

}  // namespace

// Inside a run, inet_ntop's formatted printing would cost more than a connection does.
std::string SimulatedNetwork::address(PathEnd end) {
  const Gid host = Topology::host(world_.topology.endpoint(end), world_.topology.shape().ipv6);
  if (is_ipv4(host)) {
    return "10." + std::to_string(host[13]) + '.' + std::to_string(host[14]) + '.' + std::to_string(host[15]);
  }
  char text[INET6_ADDRSTRLEN];
  return ::inet_ntop(AF_INET6, host.data(), text, sizeof text);
}

std::string SimulatedNetwork::device(PathEnd end) {
  return device_name(*world_.topology.endpoint(end).port);
}

void SimulatedNetwork::set_link(PathEnd end, bool up) {
  const std::lock_guard guard(world_.environment);
  fabric::set_link(world_, *world_.topology.endpoint(end).port, up);
}

void set_link(World& world, Port& port, bool up) {
  const bool had_carrier = port.has_carrier();
  port.up = up;
  if (port.has_carrier() == had_carrier) return;
  for (const Port* affected : {&port, port.peer}) {
    if (affected->device != nullptr)
      raise(world, *affected->device, up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
  }
}

void SimulatedNetwork::set_route(PathEnd end, bool present) {
  const std::lock_guard guard(world_.environment);
  world_.topology.endpoint(end).has_route = present;
}

void SimulatedNetwork::set_loss(PathEnd end, int percent) {
  const std::lock_guard guard(world_.environment);
  world_.topology.endpoint(end).port->loss_percent = percent;
}

void SimulatedNetwork::remove_device(PathEnd end, Removal how) {
  const std::lock_guard guard(world_.environment);
  Port& port = *world_.topology.endpoint(end).port;
  if (port.device == nullptr) return;
  Device& device = *std::exchange(port.device, nullptr);
  if (how == Removal::hardware) {
    device.cut_off = true;
    disassociate(world_, device);
  } else {
    port.leaving = &device;
  }
  forget_device(world_, device);
}

void SimulatedNetwork::add_device(PathEnd end) {
  const std::lock_guard guard(world_.environment);
  Port& port = *world_.topology.endpoint(end).port;
  const Time deadline = world_.environment.now() + deletion_patience;
  while (port.leaving != nullptr && port.leaving->holders != 0 &&
         world_.environment.wait(world_.sleepers, deadline, {"the program to let go of a removed device"})) {
  }
  if (port.leaving != nullptr) std::exchange(port.leaving, nullptr)->cut_off = true;
  if (port.device == nullptr) plug_in(world_, port);
}

}  // namespace verbstorm::fabric
