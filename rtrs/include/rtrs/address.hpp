#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>

#include <rtrs/common.hpp>

namespace rtrs {

inline constexpr std::uint16_t default_port = 1234;

// An IPv4, IPv6 or InfiniBand address, or by default none.
class Address {
 public:
  Address() = default;
  explicit Address(const sockaddr& address);

  // "ip:192.0.2.1", "ip:fe80::1%eth0" or "gid:fe80::1". EPROTONOSUPPORT for another prefix.
  static Result<Address> parse(std::string_view text);

  [[nodiscard]] bool empty() const { return storage_.ss_family == AF_UNSPEC; }
  [[nodiscard]] const sockaddr& raw() const { return reinterpret_cast<const sockaddr&>(storage_); }
  [[nodiscard]] Address with_port(std::uint16_t port) const;

  // These two leave out the port.
  [[nodiscard]] std::string to_string() const;
  bool operator==(const Address& other) const;

 private:
  sockaddr_storage storage_{};
};

struct PathAddress {
  Address source;  // The client's end. If empty, routing picks it.
  Address destination;

  // "source@destination", "source,destination" or "destination".
  static Result<PathAddress> parse(std::string_view text);
  [[nodiscard]] std::string to_string() const;
  bool operator==(const PathAddress&) const = default;
};

}  // namespace rtrs
