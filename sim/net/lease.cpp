#include "sim/net/lease.hpp"

#include <fmt/format.h>

#include <list>

#include "sim/core/failure.hpp"
#include "sim/host/sockets.hpp"
#include "sim/net/device_removal.hpp"
#include "sim/net/devices.hpp"
#include "sim/net/links.hpp"

namespace verbstorm::host {
namespace {

constexpr int lease_count = 64;
constexpr std::uint32_t first_table = 76000;

char letter(Side side) {
  return side == Side::server ? 's' : 'c';
}

}  // namespace

std::optional<Lease> Lease::try_lock(int number) {
  Descriptor lock = bind_abstract(fmt::format("verbstorm-network-{}", number));
  if (!lock) return std::nullopt;
  return Lease(number, std::move(lock));
}

Lease Lease::acquire() {
  std::optional<Lease> chosen;
  for (int number = 0; number < lease_count; ++number) {
    if (chosen && !Lease(number, {}).has_link(0)) continue;
    std::optional<Lease> lease = try_lock(number);
    if (lease && lease->clear() && !chosen) chosen = std::move(lease);
  }
  if (!chosen) throw RigBroke(fmt::format("all {} sets of soft devices are in use", lease_count));
  return std::move(*chosen);
}

std::string Lease::interface(int link, Side side) const {
  return fmt::format("vs{}{}{}", number_, letter(side), link);
}

std::string Lease::device(std::string_view driver, int link, Side side) const {
  return fmt::format("{}_{}", driver, interface(link, side));
}

// The IPv4 range is set aside for benchmarks, and the IPv6 one is local.
std::string Lease::host_address(int host, bool ipv6) const {
  if (ipv6) return fmt::format("fd76:7374:{:x}::{:x}", number_ + 1, host);
  return fmt::format("198.18.{}.{}", number_, host);
}

std::string Lease::address(PathEnd end, bool ipv6) const {
  return host_address(2 * end.path + (end.side == Side::server ? 2 : 1), ipv6);
}

std::string Lease::subnet(bool ipv6) const {
  return host_address(0, ipv6) + (ipv6 ? "/64" : "/24");
}

std::string Lease::unused_address(bool ipv6) const {
  return host_address(254, ipv6);
}

std::uint32_t Lease::route_table() const {
  return first_table + 2 * static_cast<std::uint32_t>(number_);
}

bool Lease::has_link(int link) const {
  return Links::exists(interface(link, Side::client)) || Links::exists(wire(link, Side::client));
}

// Link 0 is made first and removed last, so it shows whether anything is there.
bool Lease::clear() const {
  int links = 0;
  while (has_link(links)) ++links;
  if (links == 0) return true;

  std::list<DeviceRemoval> removals;
  for (int link = 0; link < links; ++link) {
    for (const Side side : {Side::client, Side::server}) {
      for (const char* driver : {"rxe", "siw"}) {
        if (const std::string name = device(driver, link, side); device_exists(name))
          removals.emplace_back(name);
      }
    }
  }
  for (DeviceRemoval& removal : removals) removal.wait_until_announced();
  // Removing the link under an open device would block too.
  for (DeviceRemoval& removal : removals) {
    if (!removal.wait_unless_held()) return false;
  }
  Links netlink;
  netlink.remove_rules(subnet(false));
  netlink.remove_rules(subnet(true));
  while (links-- > 0) {
    netlink.remove(wire(links, Side::client));
    netlink.remove(interface(links, Side::client));
  }
  return true;
}

}  // namespace verbstorm::host
