#pragma once

#include <infiniband/verbs.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>

namespace verbstorm::fabric {

// A host's address in the form of a GID: IPv6 as it is, IPv4 mapped.
using Gid = std::array<std::uint8_t, 16>;

Gid to_gid(const ibv_gid& gid);
ibv_gid to_ibv_gid(const Gid& gid);
bool is_ipv4(const Gid& gid);
Gid mapped_ipv4(const void* four_bytes);

struct Address {
  sa_family_t family = AF_UNSPEC;
  std::uint16_t port = 0;
  Gid host{};

  [[nodiscard]] bool is_wildcard() const;
  [[nodiscard]] bool is_loopback() const;
};

// Empty unless the family is AF_INET, AF_INET6 or AF_IB.
std::optional<Address> read_address(const sockaddr* address);
void write_address(const Address& address, std::uint16_t port_space, sockaddr_storage& into);

}  // namespace verbstorm::fabric
