// What the simulated machine says of its interfaces, its RDMA device and its ids, by netlink and by ioctl.

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <rdma/rdma_netlink.h>

#include "sim/fabric/cm/cm.hpp"
#include "sim/process/kernel/files.hpp"

namespace verbstorm::process {
namespace {

struct Interface {
  int index;
  const char* name;
  const char* address;
  std::uint8_t prefix;
  unsigned flags;
  unsigned short type;
  int mtu;
  std::array<std::uint8_t, 6> hardware;
};
constexpr unsigned working = IFF_UP | IFF_RUNNING;
constexpr Interface interfaces[] = {
    {1, "lo", "127.0.0.1", 8, working | IFF_LOOPBACK, ARPHRD_LOOPBACK, 65536, {}},
    {2,
     interface_name,
     host_address,
     24,
     working | IFF_BROADCAST,
     ARPHRD_ETHER,
     1500,
     {2, 0x76, 0x73, 0, 0, 1}}};

// Linux's numbers for the states that `rdma resource` shows.
std::uint8_t shown_state(fabric::Id::State state) {
  using State = fabric::Id::State;
  constexpr std::pair<State, std::uint8_t> early[] = {{State::idle, 0},
                                                      {State::resolving_address, 1},
                                                      {State::address_resolved, 2},
                                                      {State::resolving_route, 3},
                                                      {State::bound, 7},
                                                      {State::route_resolved, 4},
                                                      {State::listening, 8}};
  const auto* found = std::ranges::find(early, state, &std::pair<State, std::uint8_t>::first);
  return found != std::end(early) ? found->second : state <= State::connected ? 5 : 6;
}

class Netlink final : public File {
 public:
  Netlink(Simulation& simulation, int protocol, pid_t owner)
      : File(simulation), protocol_(protocol), port_(static_cast<std::uint32_t>(owner)) {
    type = S_IFSOCK;
  }

  Word write(Call& call, Transfer& transfer) override {
    const std::string bytes = transfer.gather(call.thread);
    if (bytes.size() < sizeof request_) return -EINVAL;
    std::memcpy(&request_, bytes.data(), sizeof request_);
    const bool dumps = (request_.nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP;
    const int family = bytes.size() > sizeof request_ ? bytes[sizeof request_] : AF_UNSPEC;
    if (dumps &&
        (protocol_ == NETLINK_ROUTE ? dump_interfaces(family) : protocol_ == NETLINK_RDMA && dump_rdma())) {
      send(begin(NLMSG_DONE, 0));
    } else {
      send(begin(NLMSG_ERROR, nlmsgerr{-EOPNOTSUPP, request_}));
    }
    return static_cast<Word>(bytes.size());
  }

  Word read(Call& call, Transfer& transfer) override {
    if (replies_.empty()) return -EAGAIN;
    const std::string reply = replies_.front();
    const Word copied = transfer.scatter(call.thread, reply.data(), reply.size());
    const sockaddr_nl kernel{AF_NETLINK};
    transfer.source.assign(reinterpret_cast<const char*>(&kernel), sizeof kernel);
    transfer.control_size = 0;
    transfer.result_flags = reply.size() > transfer.size() ? MSG_TRUNC : 0;
    if ((transfer.flags & MSG_PEEK) == 0) replies_.pop_front();
    if (replies_.empty()) set_ready(false);
    return (transfer.flags & MSG_TRUNC) != 0 ? static_cast<Word>(reply.size()) : copied;
  }

  Reply control(Call& call) override {
    if (call.number == SYS_bind) {
      if (const std::uint32_t wanted = call.thread.read<sockaddr_nl>(call.args[1]).nl_pid) port_ = wanted;
    } else if (call.number == SYS_getsockname) {
      call.thread.write(call.args[1], sockaddr_nl{AF_NETLINK, 0, port_});
      call.thread.write(call.args[2], socklen_t{sizeof(sockaddr_nl)});
    } else if (call.number != SYS_setsockopt && call.number != SYS_connect) {
      return -EOPNOTSUPP;
    }
    return 0;
  }

 private:
  nl_msg* begin(int kind) const {
    nl_msg* message = ::nlmsg_alloc_size(32768);  // What `rdma` has room for.
    ::nlmsg_put(message, port_, request_.nlmsg_seq, kind, 0, kind == NLMSG_ERROR ? 0 : NLM_F_MULTI);
    return message;
  }
  nl_msg* begin(int kind, auto header) const {
    nl_msg* message = begin(kind);
    ::nlmsg_append(message, &header, sizeof header, NLMSG_ALIGNTO);
    return message;
  }
  void send(nl_msg* message) {
    replies_.emplace_back(reinterpret_cast<char*>(::nlmsg_hdr(message)), ::nlmsg_hdr(message)->nlmsg_len);
    ::nlmsg_free(message);
    set_ready(true);
  }

  // Any other list, such as that of the routes, is empty.
  bool dump_interfaces(int family) {
    for (const Interface& each : interfaces) {
      if (request_.nlmsg_type == RTM_GETLINK) {
        nl_msg* message = begin(RTM_NEWLINK, ifinfomsg{AF_UNSPEC, 0, each.type, each.index, each.flags});
        ::nla_put_string(message, IFLA_IFNAME, each.name);
        ::nla_put_u32(message, IFLA_MTU, static_cast<std::uint32_t>(each.mtu));
        ::nla_put_u32(message, IFLA_TXQLEN, 1000);
        ::nla_put(message, IFLA_ADDRESS, sizeof each.hardware, each.hardware.data());
        send(message);
      } else if (request_.nlmsg_type == RTM_GETADDR && (family == AF_UNSPEC || family == AF_INET)) {
        const std::uint8_t scope = each.index == 1 ? RT_SCOPE_HOST : RT_SCOPE_UNIVERSE;
        nl_msg* message = begin(RTM_NEWADDR, ifaddrmsg{AF_INET, each.prefix, IFA_F_PERMANENT, scope,
                                                       static_cast<unsigned>(each.index)});
        for (const int attribute : {IFA_ADDRESS, IFA_LOCAL})
          ::nla_put_u32(message, attribute, ::inet_addr(each.address));
        ::nla_put_string(message, IFA_LABEL, each.name);
        send(message);
      }
    }
    return true;
  }

  bool dump_rdma() {
    const int operation = RDMA_NL_GET_OP(request_.nlmsg_type);
    if (operation != RDMA_NLDEV_CMD_GET && operation != RDMA_NLDEV_CMD_RES_CM_ID_GET) return false;
    nl_msg* message = begin(request_.nlmsg_type);
    ::nla_put_u32(message, RDMA_NLDEV_ATTR_DEV_INDEX, 0);
    ::nla_put_string(message, RDMA_NLDEV_ATTR_DEV_NAME, device_name(simulation_.settings.profile).c_str());
    ::nla_put_u32(message, RDMA_NLDEV_ATTR_PORT_INDEX, 1);
    if (operation == RDMA_NLDEV_CMD_RES_CM_ID_GET) {
      nlattr* list = ::nla_nest_start(message, RDMA_NLDEV_ATTR_RES_CM_ID);
      simulation_.fabric.world().ids.for_each([&](const fabric::Id& id) {
        if (id.device != nullptr || id.state == fabric::Id::State::listening) describe_id(message, id);
      });
      ::nla_nest_end(message, list);
    }
    send(message);
    return true;
  }

  static void describe_id(nl_msg* message, const fabric::Id& id) {
    nlattr* entry = ::nla_nest_start(message, RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY);
    ::nla_put_u32(message, RDMA_NLDEV_ATTR_PORT_INDEX, 1);
    ::nla_put_u32(message, RDMA_NLDEV_ATTR_RES_PS, id.ps);
    ::nla_put_u8(message, RDMA_NLDEV_ATTR_RES_STATE, shown_state(id.state));
    ::nla_put_u32(message, RDMA_NLDEV_ATTR_RES_CM_IDN, id.index);
    ::nla_put_string(message, RDMA_NLDEV_ATTR_RES_KERN_NAME, "sim");
    for (const auto& [attribute, address] :
         {std::pair{RDMA_NLDEV_ATTR_RES_SRC_ADDR, id.local}, {RDMA_NLDEV_ATTR_RES_DST_ADDR, id.remote}}) {
      sockaddr_storage written{};
      if (address.family == AF_UNSPEC) continue;
      fabric::write_address(address, id.ps, written);
      ::nla_put(message, attribute, sizeof written, &written);
    }
    ::nla_nest_end(message, entry);
  }

  int protocol_;
  std::uint32_t port_;
  nlmsghdr request_{};
  std::deque<std::string> replies_;
};

sockaddr ipv4_address(in_addr_t host) {
  return std::bit_cast<sockaddr>(sockaddr_in{AF_INET, 0, {host}});
}

Word list_interfaces(Thread& thread, Word at) {
  auto list = thread.read<ifconf>(at);
  const int room = std::exchange(list.ifc_len, 0);
  for (const Interface& each : interfaces) {
    ifreq entry{};
    if (list.ifc_buf != nullptr && list.ifc_len + int{sizeof entry} > room) break;
    std::ranges::copy(std::string_view(each.name), entry.ifr_name);
    entry.ifr_addr = ipv4_address(::inet_addr(each.address));
    if (list.ifc_buf != nullptr) thread.write(reinterpret_cast<Word>(list.ifc_buf) + list.ifc_len, entry);
    list.ifc_len += int{sizeof entry};
  }
  thread.write(at, list);
  return 0;
}

}  // namespace

Reply open_netlink(Call& call) {
  Simulation& simulation = call.simulation();
  const int protocol = call.number_at(2);
  // The third answers nothing, which makes `ss` read /proc/net/tcp without a complaint.
  if (protocol != NETLINK_ROUTE && protocol != NETLINK_RDMA && protocol != NETLINK_SOCK_DIAG)
    return -EPROTONOSUPPORT;
  return simulation.files->open(call.thread,
                                std::make_shared<Netlink>(simulation, protocol, call.thread.process.id),
                                call.number_at(1));
}

Reply control_interface(Call& call) {
  const int request = call.number_at(1);
  if (request == SIOCGIFCONF) return list_interfaces(call.thread, call.args[2]);
  if (request < SIOCGIFNAME) return call.pass_on();
  auto asked = call.thread.read<ifreq>(call.args[2]);
  const auto* found = std::ranges::find_if(interfaces, [&](const Interface& each) {
    return request == SIOCGIFNAME ? asked.ifr_ifindex == each.index
                                  : std::strncmp(asked.ifr_name, each.name, IFNAMSIZ) == 0;
  });
  if (found == std::end(interfaces)) return -ENODEV;
  switch (request) {
    case SIOCGIFNAME:
      std::memcpy(asked.ifr_name, found->name, std::strlen(found->name) + 1);
      break;
    case SIOCGIFINDEX:
      asked.ifr_ifindex = found->index;
      break;
    case SIOCGIFFLAGS:
      asked.ifr_flags = static_cast<short>(found->flags);
      break;
    case SIOCGIFMTU:
      asked.ifr_mtu = found->mtu;
      break;
    case SIOCGIFADDR:
      asked.ifr_addr = ipv4_address(::inet_addr(found->address));
      break;
    case SIOCGIFNETMASK:
      asked.ifr_netmask = ipv4_address(htonl(~0U << (32 - found->prefix)));
      break;
    case SIOCGIFHWADDR:
      asked.ifr_hwaddr = {found->type};
      std::ranges::copy(found->hardware, asked.ifr_hwaddr.sa_data);
      break;
    default:
      return -EOPNOTSUPP;
  }
  call.thread.write(call.args[2], asked);
  return 0;
}

}  // namespace verbstorm::process
