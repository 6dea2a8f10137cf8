// Binding, resolving and listening.

#include <algorithm>

#include "sim/fabric/cm/cm.hpp"

namespace verbstorm::fabric {
namespace {

using State = Id::State;

constexpr std::uint16_t first_ephemeral_port = 32768;
constexpr std::uint16_t ephemeral_port_count = 28232;
constexpr std::uint32_t max_backlog = 1024;
constexpr Duration neighbour_probe_interval = std::chrono::seconds(1);

bool covers(const Id& holder, const Address& address) {
  if (holder.local.family == address.family) {
    return holder.local.is_wildcard() || holder.local.host == address.host;
  }
  return holder.local.family == AF_INET6 && address.family == AF_INET && holder.local.is_wildcard() &&
         !holder.ipv6_only;
}

int check_port(const World& world, const Id& id, bool may_share) {
  const auto found = std::ranges::find_if(world.port_holders, [&](const Id* holder) {
    if (holder == &id || holder->ps != id.ps || holder->local.port != id.local.port) return false;
    if (may_share && holder->reuse_address && holder->state != State::listening) return false;
    return covers(*holder, id.local) || covers(id, holder->local);
  });
  if (found == world.port_holders.end()) return 0;
  return id.local.is_wildcard() || (*found)->local.is_wildcard() ? EADDRNOTAVAIL : EADDRINUSE;
}

int take_port(World& world, Id& id) {
  if (id.local.port != 0) {
    if (const int error = check_port(world, id, id.reuse_address)) return error;
    world.port_holders.push_back(&id);
    return 0;
  }
  for (int tries = 0; tries < ephemeral_port_count; ++tries) {
    id.local.port =
        static_cast<std::uint16_t>(first_ephemeral_port + world.ephemeral_ports++ % ephemeral_port_count);
    if (check_port(world, id, false) == 0) return 0;
  }
  return EADDRNOTAVAIL;
}

int bind(World& world, Id& id, const Address& address) {
  if (id.state != State::idle) return wrong_state(id);
  Endpoint* endpoint = nullptr;
  if (!address.is_wildcard() && !address.is_loopback()) {
    endpoint = world.topology.owner_of(address.host);
    if (endpoint == nullptr) return EADDRNOTAVAIL;
    if (endpoint->port->device == nullptr) return ENODEV;
  }
  id.local = address;
  if (const int error = take_port(world, id)) return error;
  if (endpoint != nullptr) attach(id, *endpoint->port->device);
  id.path.from = endpoint;
  id.state = State::bound;
  return 0;
}

void fail_to_resolve(World& world, Id& id, int error) {
  id.state = State::bound;
  if (id.device == nullptr) id.path.from = nullptr;
  announce(world, id, RDMA_CM_EVENT_ADDR_ERROR, -error);
}

bool neighbour_answers(World& world, Route path) {
  if (path.is_loopback()) return path.near == nullptr || path.near->cuts == 0;
  if (!path.exists() || !path.from->port->has_carrier()) return false;
  if (path.to == path.from->peer && path.from->knows_neighbour) return true;
  if (!world.topology.carries(path) || !world.topology.carries(path.reversed())) return false;
  path.from->knows_neighbour = path.to->knows_neighbour = true;
  return true;
}

void probe_neighbour(World& world, Id& id) {
  if (!neighbour_answers(world, id.path)) {
    const Time now = world.environment.now();
    if (now >= id.deadline) return fail_to_resolve(world, id, ETIMEDOUT);
    return world.start<&Id::timer, probe_neighbour>(id,
                                                    std::min(now + neighbour_probe_interval, id.deadline));
  }
  if (id.device == nullptr) {
    if (id.path.from->port->device == nullptr) return fail_to_resolve(world, id, ENODEV);
    attach(id, *id.path.from->port->device);
    id.local.host =
        id.path.from == id.path.to ? id.remote.host : Topology::host(*id.path.from, !is_ipv4(id.remote.host));
  }
  id.state = State::address_resolved;
  announce(world, id, RDMA_CM_EVENT_ADDR_RESOLVED);
}

// The kernel gives a connection to this host the first device that it finds.
int choose_loopback(World& world, Id& id) {
  auto& endpoints = world.topology.endpoints();
  const auto first =
      std::ranges::find_if(endpoints, [](const Endpoint& end) { return end.port->device != nullptr; });
  if (id.path.from == nullptr && first == endpoints.end()) return ENODEV;
  id.path.to = id.path.from = id.path.from != nullptr ? id.path.from : &*first;
  return 0;
}

// With no route, a sender that is bound to a link takes the peer to be on it, and waits for it in vain.
int choose_path(World& world, Id& id, const Address& destination) {
  if (destination.is_loopback() || destination.is_wildcard()) return choose_loopback(world, id);
  Endpoint* facing = world.topology.source_for(destination.host);
  if (world.topology.shape().one_host && facing != nullptr && facing->port->side == Side::server)
    facing = facing->peer;
  const Route path{id.path.from != nullptr ? id.path.from : facing, world.topology.owner_of(destination.host),
                   id.path.near};
  if (path.near != nullptr && path.near->lost_routes > 0) return ENETUNREACH;
  if (id.path.from == nullptr && (facing == nullptr || !path.exists())) return ENETUNREACH;
  if (world.profile.link_down_takes_routes && !path.from->port->up && !path.is_loopback()) return ENETUNREACH;
  id.path = path;
  return 0;
}

void route_found(World& world, Id& id) {
  id.state = State::route_resolved;
  announce(world, id, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

}  // namespace

int bind_addr(World& world, Id& id, sockaddr* address) {
  const std::optional<Address> local = read_address(address);
  if (!local) return EINVAL;
  if (const int error = bind(world, id, *local)) return error;
  return publish(world, id);
}

int resolve_addr(World& world, Id& id, sockaddr* source, sockaddr* destination, int timeout_ms) {
  std::optional<Address> remote = read_address(destination);
  if (!remote) return EINVAL;
  // The library takes no source of an unknown family, a zeroed one included, even for a bound id.
  const std::optional<Address> local = source != nullptr ? read_address(source) : Address{remote->family};
  if (!local) return EINVAL;
  if (id.state == State::idle) {
    if (const int error = bind(world, id, *local)) return error;
  }
  if (id.state != State::bound || id.local.family != remote->family) return wrong_state(id);
  if (const int error = choose_path(world, id, *remote)) return error;
  if (id.device != nullptr && id.path.from == id.path.to) remote->host = id.local.host;
  id.remote = *remote;
  write_address(id.remote, id.ps, id.route.addr.dst_storage);
  id.state = State::resolving_address;
  const Time now = world.environment.now();
  id.deadline = now + std::chrono::milliseconds(timeout_ms);
  world.start<&Id::timer, probe_neighbour>(id, now + world.cm_latency());
  return 0;
}

int resolve_route(World& world, Id& id, int timeout_ms) {
  if (id.state != State::address_resolved || timeout_ms == 0) return wrong_state(id);
  id.state = State::resolving_route;
  world.start<&Id::timer, route_found>(id, world.environment.now() + world.cm_latency());
  return 0;
}

int listen(World& world, Id& id, int backlog) {
  if (id.state == State::idle) {
    if (const int error = bind(world, id, Address{AF_INET})) return error;
  }
  if (id.state != State::bound) return wrong_state(id);
  if (const int error = check_port(world, id, false)) return error;
  if (std::ranges::find(world.port_holders, &id) == world.port_holders.end())
    world.port_holders.push_back(&id);
  id.backlog = backlog > 0 ? std::min(static_cast<std::uint32_t>(backlog), max_backlog) : max_backlog;
  id.state = State::listening;
  if (id.path.near != nullptr) world.cable_by_port[id.local.port] = id.path.near;
  return publish(world, id);
}

Id* find_listener(World& world, rdma_port_space space, const Address& address) {
  const auto found = std::ranges::find_if(world.port_holders, [&](const Id* holder) {
    return holder->state == State::listening && holder->ps == space && holder->local.port == address.port &&
           covers(*holder, address);
  });
  return found != world.port_holders.end() ? *found : nullptr;
}

}  // namespace verbstorm::fabric
