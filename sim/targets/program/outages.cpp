#include "sim/targets/program/outages.hpp"

#include <algorithm>

#include "sim/fabric/verbs/verbs.hpp"
#include "sim/guest/guest.hpp"
#include "sim/net/network.hpp"

namespace verbstorm::exec {
namespace {

using faults::Outage;

// A machine that dies in silence is one whose link never comes back.
Outage outage_asked_for(const Launch& launch, const ProcessRecord& slot) {
  const auto* outage = std::get_if<Outage>(&launch.faults.at(slot.outage - 1).action);
  return outage != nullptr ? *outage : Outage{};
}

void change_cable(fabric::World& world, fabric::Cable& cable, const Outage& outage, bool begins) {
  const int step = begins ? 1 : -1;
  if (outage.kind == Outage::Kind::no_route) {
    cable.lost_routes += step;
  } else if (outage.kind == Outage::Kind::loss) {
    begins ? cable.losses.push_back(outage.percent)
           : void(cable.losses.erase(std::ranges::find(cable.losses, outage.percent)));
  } else if ((cable.cuts += step) == (begins ? 1 : 0)) {
    raise(world, *world.topology.ports().front().device, begins ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE,
          &cable);
  }
}

void change_link(Network& network, Side side, const Outage& outage, bool begins) {
  if (outage.kind == Outage::Kind::down) return network.set_link({0, side}, !begins);
  if (outage.kind == Outage::Kind::no_route) return network.set_route({0, side}, !begins);
  for (const Side each : {Side::client, Side::server})
    network.set_loss({0, each}, begins ? outage.percent : 0);
}

}  // namespace

void begin_outages(const Launch& launch, const RunFolder& folder, process::Simulation& simulation) {
  for (ProcessRecord& slot : folder.slots()) {
    if (slot.outage == 0) continue;
    const Outage outage = outage_asked_for(launch, slot);
    fabric::Cable& cable = simulation.find_process(slot.pid)->cable;
    for (const faults::OutageChange step : changes_of(outage)) {
      const auto change = [&simulation, &cable, outage, begins = step.begins] {
        change_cable(simulation.fabric.world(), cable, outage, begins);
        simulation.note_activity();
      };
      step.offset == Duration::zero()
          ? change()
          : void(simulation.environment.call_at(simulation.now() + step.offset, change));
    }
    slot.outage = 0;
  }
}

RealOutages::RealOutages(Backend backend) {
  if (!host::inside_guest())
    throw CannotRun(
        "a network fault would cut this machine's own link; leave out --host, or use --backend sim");
  network_ = host::make_network(name(backend), {});
}

std::string RealOutages::address() const {
  return network_->address({0, Side::server});
}

bool RealOutages::is_among(const std::string& devices) const {
  return std::ranges::any_of(std::array{Side::client, Side::server}, [&](Side side) {
    return devices.find(network_->device({0, side})) != std::string::npos;
  });
}

void RealOutages::serve(const Launch& launch, const RunFolder& folder) {
  while (!changes_.empty() && changes_.begin()->first <= folder.board().now())
    changes_.extract(changes_.begin()).mapped()();
  for (ProcessRecord& slot : folder.slots()) {
    if (slot.outage == 0) continue;
    const Outage outage = outage_asked_for(launch, slot);
    const Side side = slot.listens ? Side::server : Side::client;
    for (const faults::OutageChange step : changes_of(outage)) {
      const auto change = [this, side, outage, begins = step.begins] {
        change_link(*network_, side, outage, begins);
      };
      step.offset == Duration::zero() ? change()
                                      : void(changes_.emplace(folder.board().now() + step.offset, change));
    }
    slot.outage = 0;
  }
}

}  // namespace verbstorm::exec
