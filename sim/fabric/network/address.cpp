#include "sim/fabric/network/address.hpp"

#include <infiniband/ib.h>
#include <netinet/in.h>

#include <bit>
#include <cstring>

namespace verbstorm::fabric {
namespace {

constexpr Gid ipv4_wildcard{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr Gid ipv6_loopback{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
constexpr std::size_t ipv4_offset = 12;

template <typename Socket>
Socket load(const sockaddr* address) {
  Socket socket;
  std::memcpy(&socket, address, sizeof socket);
  return socket;
}

template <typename Socket>
void store(const Socket& socket, sockaddr_storage& into) {
  std::memcpy(&into, &socket, sizeof socket);
}

}  // namespace

Gid to_gid(const ibv_gid& gid) {
  return std::bit_cast<Gid>(gid);
}

ibv_gid to_ibv_gid(const Gid& gid) {
  return std::bit_cast<ibv_gid>(gid);
}

bool is_ipv4(const Gid& gid) {
  return std::memcmp(gid.data(), ipv4_wildcard.data(), ipv4_offset) == 0;
}

Gid mapped_ipv4(const void* four_bytes) {
  Gid gid = ipv4_wildcard;
  std::memcpy(&gid[ipv4_offset], four_bytes, 4);
  return gid;
}

bool Address::is_wildcard() const {
  return host == Gid{} || host == ipv4_wildcard;
}

bool Address::is_loopback() const {
  return host == ipv6_loopback || (is_ipv4(host) && host[ipv4_offset] == IN_LOOPBACKNET);
}

std::optional<Address> read_address(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  switch (address->sa_family) {
    case AF_INET: {
      const auto socket = load<sockaddr_in>(address);
      return Address{AF_INET, be16toh(socket.sin_port), mapped_ipv4(&socket.sin_addr)};
    }
    case AF_INET6: {
      const auto socket = load<sockaddr_in6>(address);
      return Address{AF_INET6, be16toh(socket.sin6_port), std::bit_cast<Gid>(socket.sin6_addr)};
    }
    case AF_IB: {
      const auto socket = load<sockaddr_ib>(address);
      return Address{AF_IB, static_cast<std::uint16_t>(be64toh(socket.sib_sid)),
                     std::bit_cast<Gid>(socket.sib_addr)};
    }
    default:
      return std::nullopt;
  }
}

void write_address(const Address& address, std::uint16_t port_space, sockaddr_storage& into) {
  if (address.family == AF_INET) {
    sockaddr_in socket{.sin_family = AF_INET, .sin_port = htobe16(address.port)};
    std::memcpy(&socket.sin_addr, &address.host[ipv4_offset], sizeof socket.sin_addr);
    store(socket, into);
  } else if (address.family == AF_INET6) {
    store(sockaddr_in6{.sin6_family = AF_INET6,
                       .sin6_port = htobe16(address.port),
                       .sin6_addr = std::bit_cast<in6_addr>(address.host)},
          into);
  } else {
    store(sockaddr_ib{.sib_family = AF_IB,
                      .sib_pkey = 0xffff,
                      .sib_addr = std::bit_cast<ib_addr>(address.host),
                      .sib_sid = htobe64(std::uint64_t{port_space} << 16 | address.port),
                      .sib_sid_mask = ~std::uint64_t{0}},
          into);
  }
}

}  // namespace verbstorm::fabric
