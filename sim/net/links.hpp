#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sim/net/netlink.hpp"

struct rtnl_link;

namespace verbstorm::host {

struct Route {
  std::uint32_t table = 0;
  std::string destination;  // With a prefix length, or a host.
  std::string link;
  std::string source;   // Optional.
  std::string gateway;  // Optional; taken to be on the link.
  std::uint32_t metric = 1;
};

struct Rule {
  static constexpr std::uint32_t unreachable = 0;
  static constexpr std::uint32_t local_table = 255;

  std::string destination;
  std::uint32_t table = unreachable;
  std::string arriving_on;  // Optional: only for packets that came in on this link.
  std::string bound_to;     // Optional: only for senders that are bound to this link.
};

// This machine's links, addresses and routes. What already holds is no error. Not thread-safe.
class Links {
 public:
  Links();

  static bool exists(const std::string& link);
  void add_pair(const std::string& link, const std::string& peer);
  // A macvlan, which has a carrier only while `lower` has.
  void add_upper(const std::string& link, const std::string& lower);
  void remove(const std::string& link);  // With its peer, and whatever is on top of either.
  void set_up(const std::string& link, bool up);
  // Sends fail while this is done, so it comes before the link is set up.
  void prepare_for_loss(const std::string& link);
  // Drops that share of the packets that arrive. Their sender notices nothing.
  void set_loss(const std::string& link, int percent);
  void add_address(const std::string& link, const std::string& address);

  // A permanent entry in the table of neighbours: `address` is at `peer`.
  void set_neighbour(const std::string& link, const std::string& address, const std::string& peer,
                     bool known);
  void set_route(const Route& route, bool present);
  // Puts the rule ahead of the table of local addresses, which would otherwise send everything between two
  // addresses of one machine through the loopback.
  void add_rule(const Rule& rule);
  // The rules for one destination. The others keep their order and their priorities.
  void remove_rules(const std::string& destination);

 private:
  Owned<rtnl_link> find(const std::string& link);
  void move_local_rule_last(int family);

  Owned<nl_sock> socket_;
};

}  // namespace verbstorm::host
