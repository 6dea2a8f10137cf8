#include "sim/fabric/network/topology.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/core/failure.hpp"

namespace verbstorm::fabric {
namespace {

constexpr int max_paths = 4096;
constexpr int max_paths_per_link = 255;  // A GID index has eight bits.
constexpr int first_ipv4_subnet = 64 * 256;

std::size_t position(int number, Side side) {
  return static_cast<std::size_t>(number) * 2 + (side == Side::server ? 1 : 0);
}

std::uint8_t high(int number) {
  return static_cast<std::uint8_t>(number >> 8);
}

std::uint8_t low(int number) {
  return static_cast<std::uint8_t>(number);
}

std::uint8_t host_number(Side side) {
  return side == Side::server ? 2 : 1;
}

Gid link_local(const Port& port) {
  return {0xfe, 0x80, 0, 0, 0, 0, high(port.link),       low(port.link), 0,
          0,    0,    0, 0, 0, 0, host_number(port.side)};
}

// The path whose subnet holds `host`, if there were no end to paths; negative for a foreign subnet.
int subnet_of(const Gid& host) {
  if (is_ipv4(host)) return host[12] == 10 ? host[13] * 256 + host[14] - first_ipv4_subnet : -1;
  const int prefix = host[0] * 256 + host[1];
  return prefix == 0xfd76 || prefix == 0xfe80 ? host[6] * 256 + host[7] : -1;
}

}  // namespace

Topology::Topology(Environment& environment, NetworkShape shape) : environment_(environment), shape_(shape) {
  if (shape.links < 1 || shape.paths < shape.links || shape.paths > max_paths ||
      shape.paths > shape.links * max_paths_per_link) {
    throw BadInput(
        fmt::format("cannot simulate {} paths on {} links: each link takes 1 to {}, up to {} in all",
                    shape.paths, shape.links, max_paths_per_link, max_paths));
  }
  ports_.resize(position(shape.links, Side::client));
  endpoints_.resize(position(shape.paths, Side::client));
  for (std::size_t at = 0; at < ports_.size(); ++at) {
    ports_[at] = {static_cast<int>(at / 2), at % 2 == 0 ? Side::client : Side::server, &ports_[at ^ 1]};
  }
  for (std::size_t at = 0; at < endpoints_.size(); ++at) {
    endpoints_[at] = {static_cast<int>(at / 2), &ports_[at % ports_.size()], &endpoints_[at ^ 1]};
    endpoints_[at].knows_neighbour = shape.ipv6;
  }
}

Endpoint& Topology::endpoint(PathEnd end) {
  if (end.path < 0 || end.path >= shape_.paths) {
    throw RigBroke(fmt::format("the network has no path {}: it has {}", end.path, shape_.paths));
  }
  return endpoints_[position(end.path, end.side)];
}

Gid Topology::host(const Endpoint& endpoint, bool ipv6) {
  const std::uint8_t number = host_number(endpoint.port->side);
  if (ipv6)
    return {0xfd, 0x76, 0, 0, 0, 0, high(endpoint.path), low(endpoint.path), 0, 0, 0, 0, 0, 0, 0, number};
  const int subnet = first_ipv4_subnet + endpoint.path;
  const std::uint8_t bytes[] = {10, high(subnet), low(subnet), number};
  return mapped_ipv4(bytes);
}

Endpoint* Topology::owner_of(const Gid& wanted) {
  Endpoint* source = source_for(wanted);
  if (source == nullptr) return nullptr;
  Endpoint* owner = source->peer;
  return wanted == host(*owner, !is_ipv4(wanted)) || wanted == link_local(*owner->port) ? owner : nullptr;
}

Endpoint* Topology::source_for(const Gid& wanted) {
  const int path = subnet_of(wanted);
  if (path < 0 || path >= shape_.paths) return nullptr;
  return &endpoints_[position(path,
                              wanted.back() == host_number(Side::client) ? Side::server : Side::client)];
}

int Topology::gid_count(const Port& port) const {
  return 1 + (shape_.paths - port.link + shape_.links - 1) / shape_.links;
}

std::uint8_t Topology::gid_index(const Endpoint& endpoint) const {
  return low(1 + endpoint.path / shape_.links);
}

Gid Topology::gid(const Port& port, int index) {
  return index == 0 ? link_local(port) : host(endpoint_of_gid(port, index), shape_.ipv6);
}

Endpoint& Topology::endpoint_of_gid(const Port& port, int index) {
  return endpoints_[position(port.link + std::max(index - 1, 0) * shape_.links, port.side)];
}

bool Topology::passes(const Cable* cable) {
  const auto drops = [&](int percent) { return static_cast<int>(environment_.random() % 100) < percent; };
  return cable == nullptr || (cable->cuts == 0 && std::ranges::none_of(cable->losses, drops));
}

bool Topology::carries(Route route) {
  if (route.from == nullptr || route.to == nullptr) return false;
  if (route.near != nullptr && route.near->lost_routes > 0) return false;
  if (route.is_loopback()) return passes(route.near) && (route.far == route.near || passes(route.far));
  const Port& port = *route.from->port;
  if (route.to->port != port.peer || !port.has_carrier() || !route.from->has_route) return false;
  if (port.loss_percent <= 0 || port.loss_percent >= 100) return port.loss_percent <= 0;
  return static_cast<int>(environment_.random() % 100) >= port.loss_percent;
}

}  // namespace verbstorm::fabric
