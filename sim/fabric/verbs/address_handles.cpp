#include <netinet/ip.h>

#include <cstring>

#include "sim/fabric/verbs/verbs.hpp"

namespace verbstorm::fabric {
namespace {

// RoCE v2 over IPv4 puts the IP header in the last 20 of the routing header's 40 bytes.
constexpr std::size_t ipv4_header_offset = sizeof(ibv_grh) - sizeof(iphdr);
constexpr std::uint32_t ipv6_version = 6U << 28;

struct Hosts {
  Gid source;
  Gid destination;
};

Hosts hosts_in(const ibv_grh& header) {
  if ((be32toh(header.version_tclass_flow) & 0xf0000000) == ipv6_version) {
    return {to_gid(header.sgid), to_gid(header.dgid)};
  }
  iphdr ip{};
  std::memcpy(&ip, reinterpret_cast<const std::byte*>(&header) + ipv4_header_offset, sizeof ip);
  return {mapped_ipv4(&ip.saddr), mapped_ipv4(&ip.daddr)};
}

}  // namespace

int find_route(World& world, const Context& context, const ibv_ah_attr& attributes, Route& route) {
  const Port& port = *context.device->port;
  const bool has_source = attributes.grh.sgid_index < world.topology.gid_count(port);
  if (attributes.is_global == 0 || attributes.port_num != 1 || !has_source) return EINVAL;
  Endpoint* to = world.topology.owner_of(to_gid(attributes.grh.dgid));
  if (to == nullptr) return ENETUNREACH;
  route = {&world.topology.endpoint_of_gid(port, attributes.grh.sgid_index), to, context.cable};
  return 0;
}

ibv_ah* create_ah(World& world, Pd& pd, ibv_ah_attr& attributes) {
  if (pd.owner->error != 0) return refuse(pd.owner->error);
  if (world.profile.iwarp) return refuse(EOPNOTSUPP);
  Route route;
  if (const int error = find_route(world, *pd.owner, attributes, route)) return refuse(error);
  Ah& ah = create_child(world.ahs, *pd.owner);
  ++pd.users;
  ah.pd = ah.domain = &pd;
  ah.handle = ah.index;
  ah.route = route;
  ah.destination = to_gid(attributes.grh.dgid);
  ah.source = Topology::host(*route.from, !is_ipv4(ah.destination));
  return &ah;
}

int init_ah_from_wc(World& world, Context& /*context*/, std::uint8_t port, ibv_wc& wc, ibv_grh& header,
                    ibv_ah_attr& attributes) {
  attributes = {.port_num = port};
  if ((wc.wc_flags & IBV_WC_GRH) == 0) return 0;
  const Hosts hosts = hosts_in(header);
  const Endpoint* here = world.topology.owner_of(hosts.destination);
  if (here == nullptr) return EINVAL;
  attributes.is_global = 1;
  attributes.grh.dgid = to_ibv_gid(hosts.source);
  attributes.grh.sgid_index = world.topology.gid_index(*here);
  return 0;
}

ibv_ah* create_ah_from_wc(World& world, Pd& pd, ibv_wc& wc, ibv_grh& header, std::uint8_t port) {
  ibv_ah_attr attributes{};
  if (const int error = init_ah_from_wc(world, *pd.owner, port, wc, header, attributes)) return refuse(error);
  return create_ah(world, pd, attributes);
}

int destroy_ah(World& world, Ah& ah) {
  --ah.domain->users;
  return destroy_child(world.ahs, ah);
}

ibv_grh routing_header(const Ah& ah) {
  ibv_grh header{};
  if (!is_ipv4(ah.destination)) {
    header.version_tclass_flow = htobe32(ipv6_version);
    header.sgid = to_ibv_gid(ah.source);
    header.dgid = to_ibv_gid(ah.destination);
    return header;
  }
  iphdr ip{};
  ip.version = 4;
  ip.ihl = sizeof ip / 4;
  ip.protocol = IPPROTO_UDP;
  std::memcpy(&ip.saddr, &ah.source[12], sizeof ip.saddr);
  std::memcpy(&ip.daddr, &ah.destination[12], sizeof ip.daddr);
  std::memcpy(reinterpret_cast<std::byte*>(&header) + ipv4_header_offset, &ip, sizeof ip);
  return header;
}

}  // namespace verbstorm::fabric
