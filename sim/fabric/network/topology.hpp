#pragma once

#include <vector>

#include "sim/core/environment.hpp"
#include "sim/core/network.hpp"
#include "sim/fabric/network/address.hpp"

namespace verbstorm::fabric {

struct Device;

// One end of a link.
struct Port {
  int link = 0;
  Side side = Side::none;
  Port* peer = nullptr;
  Device* device = nullptr;   // Null while it is removed.
  Device* leaving = nullptr;  // Removed softly, and perhaps still held by the program.
  bool up = true;
  int loss_percent = 0;

  [[nodiscard]] bool has_carrier() const { return up && peer->up; }
};

// One end of a path: an address on a port.
struct Endpoint {
  int path = 0;
  Port* port = nullptr;
  Endpoint* peer = nullptr;
  bool has_route = true;
  bool knows_neighbour = false;  // Once known, always known. On IPv6 it is from the start.
};

// Simulated processes share one device and one address. Yet each has a cable of its own, which its packets
// cross in both directions, so that an outage can come between two of them.
struct Cable {
  int cuts = 0;  // Outages may overlap, so each kind is counted.
  int lost_routes = 0;
  std::vector<int> losses;  // In percent.
};

struct Route {
  Endpoint* from = nullptr;
  Endpoint* to = nullptr;       // Null if nobody has the address.
  const Cable* near = nullptr;  // Null where there is none, or it is not known yet.
  const Cable* far = nullptr;

  [[nodiscard]] Route reversed() const { return {to, from, far, near}; }
  [[nodiscard]] bool is_loopback() const { return to != nullptr && to->port == from->port; }
  // Whether the sender's routing table has an entry for it.
  [[nodiscard]] bool exists() const { return is_loopback() || (from->port->up && from->has_route); }
};

// Path n is the subnet 10.(64 + n / 256).(n % 256).0/24, and fd76:0:0:n::/64. Host 1 is its client and host
// 2 its server. A device's GID 0 is link-local, and the addresses of its paths follow.
class Topology {
 public:
  Topology(Environment& environment, NetworkShape shape);

  [[nodiscard]] const NetworkShape& shape() const { return shape_; }
  std::vector<Port>& ports() { return ports_; }
  std::vector<Endpoint>& endpoints() { return endpoints_; }
  Endpoint& endpoint(PathEnd end);

  [[nodiscard]] static Gid host(const Endpoint& endpoint, bool ipv6);
  Endpoint* owner_of(const Gid& host);
  // The end from which a packet for `host` would leave, or null if no subnet holds it.
  Endpoint* source_for(const Gid& host);

  [[nodiscard]] int gid_count(const Port& port) const;
  [[nodiscard]] std::uint8_t gid_index(const Endpoint& endpoint) const;
  Gid gid(const Port& port, int index);
  Endpoint& endpoint_of_gid(const Port& port, int index);

  // Decides the fate of one packet.
  bool carries(Route route);

 private:
  bool passes(const Cable* cable);

  Environment& environment_;
  NetworkShape shape_;
  std::vector<Port> ports_;
  std::vector<Endpoint> endpoints_;
};

}  // namespace verbstorm::fabric
