#include <rtrs/address.hpp>

#include <arpa/inet.h>
#include <infiniband/ib.h>
#include <net/if.h>
#include <netinet/in.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <charconv>
#include <cstring>

namespace rtrs {
namespace {

template <typename Family>
Family as(const sockaddr& address) {
  Family copy;
  std::memcpy(&copy, &address, sizeof copy);
  return copy;
}

template <typename Family>
Address from(const Family& address) {
  sockaddr_storage storage{};
  std::memcpy(&storage, &address, sizeof address);
  return Address(reinterpret_cast<const sockaddr&>(storage));
}

std::size_t size_of(sa_family_t family) {
  if (family == AF_INET) return sizeof(sockaddr_in);
  if (family == AF_INET6) return sizeof(sockaddr_in6);
  return family == AF_IB ? sizeof(sockaddr_ib) : 0;
}

tl::unexpected<Error> malformed(const char* what) {
  return tl::unexpected(Error{EINVAL, what});
}

// An interface's number or name; 0 if it is neither.
std::uint32_t parse_scope(const std::string& text) {
  std::uint32_t index = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), index);
  return error == std::errc{} && end == text.data() + text.size() ? index : if_nametoindex(text.c_str());
}

Result<Address> parse_ip(const std::string& text) {
  sockaddr_in v4{.sin_family = AF_INET};
  if (inet_pton(AF_INET, text.c_str(), &v4.sin_addr) == 1) return from(v4);
  sockaddr_in6 v6{.sin6_family = AF_INET6};
  const std::size_t percent = text.find('%');
  if (inet_pton(AF_INET6, text.substr(0, percent).c_str(), &v6.sin6_addr) != 1) {
    return malformed("ip: takes a numeric IPv4 or IPv6 address, without a port");
  }
  if (percent != text.npos) {
    v6.sin6_scope_id = parse_scope(text.substr(percent + 1));
    if (v6.sin6_scope_id == 0) return malformed("no such interface after '%'");
  }
  return from(v6);
}

Result<Address> parse_gid(const std::string& text) {
  sockaddr_ib address{.sib_family = AF_IB, .sib_pkey = 0xFFFF};
  if (inet_pton(AF_INET6, text.c_str(), &address.sib_addr) != 1) {
    return malformed("gid: takes a GID in IPv6 notation");
  }
  return from(address).with_port(0);
}

std::string print(int family, const void* address) {
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(family, address, text, sizeof text);
}

}  // namespace

Address::Address(const sockaddr& address) {
  std::memcpy(&storage_, &address, size_of(address.sa_family));
}

Result<Address> Address::parse(std::string_view text) {
  if (text.find('\0') != text.npos) return malformed("an address cannot hold a NUL");
  if (text.starts_with("ip:")) return parse_ip(std::string(text.substr(3)));
  if (text.starts_with("gid:")) return parse_gid(std::string(text.substr(4)));
  return tl::unexpected(Error{EPROTONOSUPPORT, "an address starts with ip: or gid:"});
}

Address Address::with_port(std::uint16_t port) const {
  if (storage_.ss_family == AF_INET) {
    auto address = as<sockaddr_in>(raw());
    address.sin_port = htons(port);
    return from(address);
  }
  if (storage_.ss_family == AF_INET6) {
    auto address = as<sockaddr_in6>(raw());
    address.sin6_port = htons(port);
    return from(address);
  }
  if (storage_.ss_family == AF_IB) {
    auto address = as<sockaddr_ib>(raw());
    address.sib_sid = htobe64(RDMA_IB_PS_IB | port);
    address.sib_sid_mask = ~std::uint64_t{0};
    return from(address);
  }
  return *this;
}

std::string Address::to_string() const {
  if (storage_.ss_family == AF_INET) {
    const auto address = as<sockaddr_in>(raw());
    return "ip:" + print(AF_INET, &address.sin_addr);
  }
  if (storage_.ss_family == AF_INET6) {
    const auto address = as<sockaddr_in6>(raw());
    const std::string text = "ip:" + print(AF_INET6, &address.sin6_addr);
    return address.sin6_scope_id == 0 ? text : text + '%' + std::to_string(address.sin6_scope_id);
  }
  if (storage_.ss_family == AF_IB) {
    const auto address = as<sockaddr_ib>(raw());
    return "gid:" + print(AF_INET6, &address.sib_addr);
  }
  return "";
}

bool Address::operator==(const Address& other) const {
  if (storage_.ss_family != other.storage_.ss_family) return false;
  if (storage_.ss_family == AF_INET) {
    return as<sockaddr_in>(raw()).sin_addr.s_addr == as<sockaddr_in>(other.raw()).sin_addr.s_addr;
  }
  return to_string() == other.to_string();
}

Result<PathAddress> PathAddress::parse(std::string_view text) {
  PathAddress path;
  if (const std::size_t separator = text.find_first_of("@,"); separator != text.npos) {
    const auto source = Address::parse(text.substr(0, separator));
    if (!source) return malformed(source.error().what);
    path.source = *source;
    text.remove_prefix(separator + 1);
  }
  const auto destination = Address::parse(text);
  if (!destination) return tl::unexpected(destination.error());
  path.destination = *destination;
  if (!path.source.empty() && path.source.raw().sa_family != path.destination.raw().sa_family) {
    return malformed("a path's two addresses must be of one family");
  }
  return path;
}

std::string PathAddress::to_string() const {
  return source.empty() ? destination.to_string() : source.to_string() + '@' + destination.to_string();
}

}  // namespace rtrs
