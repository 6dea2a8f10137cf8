#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sim/core/network.hpp"
#include "sim/host/descriptor.hpp"

namespace verbstorm::host {

// The names, addresses and routing tables that one Network may use, held for as long as this object or its
// process lives. Whatever is found under a lease that nobody holds was left behind, and may be removed.
class Lease {
 public:
  static constexpr int max_paths = 120;

  // Clears every abandoned lease, and takes the first that is then empty.
  static Lease acquire();

  // A link's end is both a network interface and the RDMA device on it: "vs0c1", "rxe_vs0c1".
  [[nodiscard]] std::string interface(int link, Side side) const;
  // The veth pair's end under the interface, where the two are not the same.
  [[nodiscard]] std::string wire(int link, Side side) const { return interface(link, side) + "w"; }
  [[nodiscard]] std::string device(std::string_view driver, int link, Side side) const;
  [[nodiscard]] std::string address(PathEnd end, bool ipv6) const;
  [[nodiscard]] std::string subnet(bool ipv6) const;
  // In the subnet, and nobody's.
  [[nodiscard]] std::string unused_address(bool ipv6) const;
  [[nodiscard]] std::uint32_t route_table() const;
  [[nodiscard]] std::uint32_t dead_end_table() const { return route_table() + 1; }

  // Removes all that was made under it. False if a device is still open in some process, in which case the
  // rest stays for a later acquire().
  [[nodiscard]] bool clear() const;

 private:
  Lease(int number, Descriptor lock) : number_(number), lock_(std::move(lock)) {}
  static std::optional<Lease> try_lock(int number);
  [[nodiscard]] bool has_link(int link) const;
  [[nodiscard]] std::string host_address(int host, bool ipv6) const;

  int number_;
  Descriptor lock_;
};

}  // namespace verbstorm::host
