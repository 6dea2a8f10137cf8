#include "sim/net/links.hpp"

#include <arpa/inet.h>
#include <linux/fib_rules.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <net/if.h>
#include <netlink/msg.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <netlink/route/link/macvlan.h>
#include <netlink/route/link/veth.h>
#include <netlink/route/neighbour.h>
#include <netlink/route/route.h>
#include <netlink/route/rule.h>
#include <sys/random.h>

#include "sim/host/system.hpp"

namespace verbstorm::host {
namespace {

constexpr std::uint32_t ingress_handle = TC_H_MAJ(TC_H_INGRESS);

template <typename Object>
Owned<Object> own(Object* object, void (*put)(Object*)) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, put};
}

Owned<nl_addr> parse(const std::string& text) {
  nl_addr* address = nullptr;
  const int family = text.find(':') == std::string::npos ? AF_INET : AF_INET6;
  check_netlink(nl_addr_parse(text.c_str(), family, &address), "read the address " + text);
  return own(address, nl_addr_put);
}

int index_of(const std::string& link) {
  const unsigned index = if_nametoindex(link.c_str());
  if (index == 0) fail_to("find the link " + link);
  return static_cast<int>(index);
}

int ignoring(int harmless, int result) {
  return result == -harmless ? 0 : result;
}

// udev replaces a hardware address that the kernel chose, some time after the link appears.
void name_link(rtnl_link* link, const std::string& name) {
  rtnl_link_set_name(link, name.c_str());
  std::uint8_t bytes[6] = {0x02};
  checked(::getrandom(&bytes[1], sizeof bytes - 1, GRND_INSECURE), "get random bytes");
  rtnl_link_set_addr(link, own(nl_addr_build(AF_LLC, bytes, sizeof bytes), nl_addr_put).get());
}

Owned<rtnl_rule> first_priority_rule(int family) {
  auto rule = own(rtnl_rule_alloc(), rtnl_rule_put);
  rtnl_rule_set_family(rule.get(), family);
  rtnl_rule_set_prio(rule.get(), 0);
  return rule;
}

Owned<rtnl_rule> rule_towards(const std::string& destination) {
  const auto address = parse(destination);
  auto rule = first_priority_rule(nl_addr_get_family(address.get()));
  rtnl_rule_set_dst(rule.get(), address.get());
  return rule;
}

Owned<nl_msg> traffic_request(int type, int flags, tcmsg header, const char* kind,
                              const std::string& action) {
  auto request = own(nlmsg_alloc_simple(type, flags), nlmsg_free);
  check_netlink(nlmsg_append(request.get(), &header, sizeof header, NLMSG_ALIGNTO), action);
  check_netlink(nla_put_string(request.get(), TCA_KIND, kind), action);
  return request;
}

}  // namespace

Links::Links() : socket_(open_netlink(NETLINK_ROUTE)) {}

// Asked for the index of a missing link, the kernel would first run modprobe twice.
bool Links::exists(const std::string& link) {
  return ::access(("/sys/class/net/" + link).c_str(), F_OK) == 0;
}

Owned<rtnl_link> Links::find(const std::string& link) {
  auto found = own(rtnl_link_alloc(), rtnl_link_put);
  rtnl_link_set_ifindex(found.get(), index_of(link));
  return found;
}

void Links::add_pair(const std::string& link, const std::string& peer) {
  const auto pair = own(rtnl_link_veth_alloc(), rtnl_link_put);
  name_link(pair.get(), link);
  name_link(own(rtnl_link_veth_get_peer(pair.get()), rtnl_link_put).get(), peer);
  check_netlink(ignoring(NLE_EXIST, rtnl_link_add(socket_.get(), pair.get(), NLM_F_CREATE | NLM_F_EXCL)),
                "add the veth pair " + link);
}

void Links::add_upper(const std::string& link, const std::string& lower) {
  const auto upper = own(rtnl_link_macvlan_alloc(), rtnl_link_put);
  name_link(upper.get(), link);
  rtnl_link_set_link(upper.get(), index_of(lower));
  check_netlink(rtnl_link_add(socket_.get(), upper.get(), NLM_F_CREATE | NLM_F_EXCL),
                "add the macvlan " + link);
}

void Links::remove(const std::string& link) {
  if (exists(link)) check_netlink(rtnl_link_delete(socket_.get(), find(link).get()), "remove " + link);
}

void Links::set_up(const std::string& link, bool up) {
  const auto change = own(rtnl_link_alloc(), rtnl_link_put);
  (up ? rtnl_link_set_flags : rtnl_link_unset_flags)(change.get(), IFF_UP);
  check_netlink(rtnl_link_change(socket_.get(), find(link).get(), change.get(), 0),
                "set " + link + (up ? " up" : " down"));
}

// libnl's object for a qdisc crashes in a static program, such as the guest's agent.
void Links::prepare_for_loss(const std::string& link) {
  const tcmsg header{.tcm_ifindex = index_of(link), .tcm_handle = ingress_handle, .tcm_parent = TC_H_INGRESS};
  const std::string action = "add an ingress filter to " + link;
  auto request = traffic_request(RTM_NEWQDISC, NLM_F_CREATE, header, "ingress", action);
  check_netlink(nl_send_sync(socket_.get(), request.release()), action);
}

// A classic BPF program decides each packet's fate. libnl has no object for that kind of filter.
void Links::set_loss(const std::string& link, int percent) {
  const sock_filter program[] = {
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<std::uint32_t>(SKF_AD_OFF + SKF_AD_RANDOM)},
      {BPF_ALU | BPF_MOD | BPF_K, 0, 0, 100},
      {BPF_JMP | BPF_JGE | BPF_K, 1, 0, static_cast<std::uint32_t>(percent)},
      {BPF_RET | BPF_K, 0, 0, TC_ACT_SHOT},
      {BPF_RET | BPF_K, 0, 0, TC_ACT_OK}};
  constexpr std::uint32_t priority = 1U << 16;
  const tcmsg header{.tcm_ifindex = index_of(link),
                     .tcm_handle = 1,
                     .tcm_parent = ingress_handle,
                     .tcm_info = priority | htons(ETH_P_ALL)};
  const std::string action = "set packet loss on " + link;
  const auto options = own(nlmsg_alloc(), nlmsg_free);
  check_netlink(nla_put_u16(options.get(), TCA_BPF_OPS_LEN, std::size(program)), action);
  check_netlink(nla_put(options.get(), TCA_BPF_OPS, sizeof program, program), action);
  check_netlink(nla_put_u32(options.get(), TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT), action);
  auto request = traffic_request(RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_REPLACE, header, "bpf", action);
  check_netlink(nla_put_nested(request.get(), TCA_OPTIONS, options.get()), action);
  check_netlink(nl_send_sync(socket_.get(), request.release()), action);
}

void Links::add_address(const std::string& link, const std::string& address) {
  const auto added = own(rtnl_addr_alloc(), rtnl_addr_put);
  rtnl_addr_set_ifindex(added.get(), index_of(link));
  rtnl_addr_set_local(added.get(), parse(address).get());
  if (rtnl_addr_get_family(added.get()) == AF_INET6) rtnl_addr_set_flags(added.get(), IFA_F_NODAD);
  check_netlink(ignoring(NLE_EXIST, rtnl_addr_add(socket_.get(), added.get(), 0)),
                "give " + link + " the address " + address);
}

void Links::set_neighbour(const std::string& link, const std::string& address, const std::string& peer,
                          bool known) {
  nl_addr* hardware = nullptr;
  check_netlink(nl_addr_parse(read_setting("/sys/class/net/" + peer + "/address").c_str(), AF_LLC, &hardware),
                "read the hardware address of " + peer);
  const auto entry = own(rtnl_neigh_alloc(), rtnl_neigh_put);
  rtnl_neigh_set_lladdr(entry.get(), own(hardware, nl_addr_put).get());
  rtnl_neigh_set_ifindex(entry.get(), index_of(link));
  rtnl_neigh_set_dst(entry.get(), parse(address).get());
  rtnl_neigh_set_state(entry.get(), NUD_PERMANENT);
  const int result = known ? rtnl_neigh_add(socket_.get(), entry.get(), NLM_F_CREATE | NLM_F_REPLACE)
                           : ignoring(NLE_OBJ_NOTFOUND, rtnl_neigh_delete(socket_.get(), entry.get(), 0));
  check_netlink(result, "change the neighbour " + address);
}

void Links::set_route(const Route& route, bool present) {
  const auto entry = own(rtnl_route_alloc(), rtnl_route_put);
  rtnl_route_set_table(entry.get(), route.table);
  rtnl_route_set_priority(entry.get(), route.metric);
  rtnl_route_set_dst(entry.get(), parse(route.destination).get());
  if (!route.source.empty()) rtnl_route_set_pref_src(entry.get(), parse(route.source).get());
  const int link = index_of(route.link);
  auto hop = own(rtnl_route_nh_alloc(), rtnl_route_nh_free);
  rtnl_route_nh_set_ifindex(hop.get(), link);
  if (!route.gateway.empty()) {
    rtnl_route_nh_set_gateway(hop.get(), parse(route.gateway).get());
    rtnl_route_set_flags(entry.get(), RTNH_F_ONLINK);
  }
  rtnl_route_add_nexthop(entry.get(), hop.release());
  const int result = present ? rtnl_route_add(socket_.get(), entry.get(), NLM_F_REPLACE)
                             : ignoring(NLE_OBJ_NOTFOUND, rtnl_route_delete(socket_.get(), entry.get(), 0));
  check_netlink(result, "change the route to " + route.destination);
}

void Links::add_rule(const Rule& rule) {
  const auto added = rule_towards(rule.destination);
  if (!rule.arriving_on.empty()) rtnl_rule_set_iif(added.get(), rule.arriving_on.c_str());
  if (!rule.bound_to.empty()) rtnl_rule_set_oif(added.get(), rule.bound_to.c_str());
  rtnl_rule_set_action(added.get(), rule.table != Rule::unreachable ? FR_ACT_TO_TBL : FR_ACT_UNREACHABLE);
  if (rule.table != Rule::unreachable) rtnl_rule_set_table(added.get(), rule.table);
  check_netlink(rtnl_rule_add(socket_.get(), added.get(), 0), "add a rule for " + rule.destination);
  move_local_rule_last(rtnl_rule_get_family(added.get()));
}

// Nothing can have a lower priority than the local rule's 0, but equals are tried in the order they came,
// and a deletion takes the first that matches. So the rule is never missing, and never renumbered.
void Links::move_local_rule_last(int family) {
  const auto local = first_priority_rule(family);
  rtnl_rule_set_action(local.get(), FR_ACT_TO_TBL);
  rtnl_rule_set_table(local.get(), RT_TABLE_LOCAL);
  rtnl_rule_set_protocol(local.get(), RTPROT_KERNEL);
  check_netlink(rtnl_rule_add(socket_.get(), local.get(), 0), "copy the local rule");
  check_netlink(rtnl_rule_delete(socket_.get(), local.get(), 0), "move the local rule");
}

void Links::remove_rules(const std::string& destination) {
  const auto pattern = rule_towards(destination);
  while (rtnl_rule_delete(socket_.get(), pattern.get(), 0) == 0) continue;
}

}  // namespace verbstorm::host
