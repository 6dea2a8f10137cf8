#include "sim/net/network.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <map>
#include <mutex>
#include <set>

#include "sim/core/failure.hpp"
#include "sim/host/system.hpp"
#include "sim/host/wait.hpp"
#include "sim/net/device_removal.hpp"
#include "sim/net/devices.hpp"
#include "sim/net/lease.hpp"
#include "sim/net/links.hpp"

// Both ends of a link are in one network namespace, because rxe works in no other. Rules ahead of the table
// of local addresses make their packets cross the veth pair all the same.
//
// rxe puts its connection manager's queue pair in error for good, and so never connects again, if its
// interface is set down or fails to send one packet. So an rxe device sits on a macvlan, whose link is cut by
// taking the carrier away, and a packet that has no way out is given a dead end rather than an error.
namespace verbstorm::host {
namespace {

using namespace std::chrono_literals;

constexpr Duration settling_limit = 30s;
constexpr Side sides[] = {Side::client, Side::server};

PathEnd opposite(PathEnd end) {
  return {end.path, end.side == Side::server ? Side::client : Side::server};
}

in6_addr as_gid(const std::string& address) {
  in6_addr gid{};
  ::inet_pton(AF_INET6, (address.find(':') == std::string::npos ? "::ffff:" + address : address).c_str(),
              &gid);
  return gid;
}

bool has_gid(const std::string& device, const std::string& address, int entries) {
  const in6_addr wanted = as_gid(address);
  for (int index = 0; index < entries; ++index) {
    const in6_addr gid =
        as_gid(read_setting(fmt::format("/sys/class/infiniband/{}/ports/1/gids/{}", device, index)));
    if (IN6_ARE_ADDR_EQUAL(&gid, &wanted)) return true;
  }
  return false;
}

// True if that changed the set.
bool update(std::set<std::string>& set, const std::string& name, bool member) {
  return member ? set.insert(name).second : set.erase(name) != 0;
}

void tune_interface(const std::string& name, bool ipv6) {
  write_setting("/proc/sys/net/ipv4/conf/" + name + "/accept_local", "1");
  write_setting("/proc/sys/net/ipv4/conf/" + name + "/rp_filter", "0");
  write_setting("/proc/sys/net/ipv6/conf/" + name + "/accept_dad", "0");
  write_setting("/proc/sys/net/ipv6/conf/" + name + "/disable_ipv6", ipv6 ? "0" : "1");
  // A queue pair cannot be destroyed while its packets wait at a dead end.
  write_setting(fmt::format("/proc/sys/net/ipv{}/neigh/{}/retrans_time_ms", ipv6 ? 6 : 4, name), "30");
}

// librdmacm lets go of a removed device only while it can see another. The guest has one from the start.
// Elsewhere it stays until the machine restarts, since every process that lists the devices opens it.
void provide_spare_device(Links& links, const std::string& driver) {
  if (device_exists("spare0")) return;
  links.add_pair("spare0-link", "spare0-peer");
  try {
    create_device("spare0", driver, "spare0-link");
  } catch (const Failure&) {
    if (device_exists("spare0")) return;
    links.remove("spare0-link");
    throw;
  }
}

class RealNetwork final : public Network {
 public:
  RealNetwork(std::string_view driver, const NetworkShape& shape) : driver_(driver), shape_(shape) {}

  ~RealNetwork() override {
    try {
      for (auto& [name, removal] : removals_) removal->wait_unless_held();
      std::ignore = lease_.clear();
    } catch (const Failure& failure) {
      fmt::print(stderr, "verbstorm: soft devices were left behind: {}\n", failure.what());
    }
  }

  void build() {
    provide_spare_device(links_, driver_);
    for (int link = 0; link < shape_.links; ++link) add_link(link);
    add_rules();
    for (int link = 0; link < shape_.links; ++link) {
      for (const Side side : sides) create_device(device({link, side}), driver_, interface({link, side}));
      settle(link);
      configure(link);
    }
  }

  std::string address(PathEnd end) override { return lease_.address(valid(end), shape_.ipv6); }
  std::string device(PathEnd end) override { return lease_.device(driver_, link_of(end), end.side); }

  void set_link(PathEnd end, bool up) override {
    const std::lock_guard lock(mutex_);
    if (!update(down_, interface(end), !up)) return;
    const int link = link_of(end);
    if (!up) configure(link);
    links_.set_up(is_rxe() ? lease_.wire(link, end.side) : interface(end), up);
    if (up) add_addresses(link, end.side);
    settle(link);
    if (up) configure(link);
  }

  void set_route(PathEnd end, bool present) override {
    const std::lock_guard lock(mutex_);
    if (update(unrouted_, address(end), !present)) configure(link_of(end));
  }

  void set_loss(PathEnd end, int percent) override {
    if (percent < 0 || percent > 100) throw BadInput(fmt::format("a loss of {}% is impossible", percent));
    const std::lock_guard lock(mutex_);
    links_.set_loss(interface(opposite(end)), percent);
    const bool unused = never_heard_.contains(interface(end)) ||
                        read_setting("/sys/class/net/" + interface(end) + "/statistics/tx_packets") == "0";
    if (update(never_heard_, interface(end), percent == 100 && unused)) configure(link_of(end));
  }

  void remove_device(PathEnd end, Removal how) override {
    if (how == Removal::hardware) throw CannotRun("only the simulator can remove a device as hardware does");
    const std::lock_guard lock(mutex_);
    if (removals_.contains(device(end))) return;
    auto removal = std::make_unique<DeviceRemoval>(device(end));
    removal->wait_until_announced();
    removals_[device(end)] = std::move(removal);
  }

  // The program may need other changes to the network before it lets go, so the wait leaves the lock free.
  void add_device(PathEnd end) override {
    const std::string name = device(end);
    const bool added = wait_until(settling_limit, [&] {
      const std::lock_guard lock(mutex_);
      const auto removal = removals_.find(name);
      if (removal == removals_.end()) return true;
      if (!removal->second->is_complete()) return false;
      create_device(name, driver_, interface(end));
      removals_.erase(removal);
      settle(link_of(end));
      return true;
    });
    if (!added)
      throw RigBroke("cannot add " + name + " again: the program has not let go of the removed one");
  }

 private:
  [[nodiscard]] PathEnd valid(PathEnd end) const {
    if (end.path < 0 || end.path >= shape_.paths)
      throw BadInput(fmt::format("there is no path {}", end.path));
    return end;
  }
  [[nodiscard]] int link_of(PathEnd end) const { return valid(end).path % shape_.links; }
  [[nodiscard]] std::string interface(PathEnd end) const { return lease_.interface(link_of(end), end.side); }
  [[nodiscard]] bool is_rxe() const { return driver_ == "rxe"; }
  [[nodiscard]] bool at_either_end(const std::set<std::string>& interfaces, int link) const {
    return interfaces.contains(interface({link, Side::client})) ||
           interfaces.contains(interface({link, Side::server}));
  }

  void add_link(int link) {
    if (is_rxe()) {
      links_.add_pair(lease_.wire(link, Side::client), lease_.wire(link, Side::server));
    } else {
      links_.add_pair(interface({link, Side::client}), interface({link, Side::server}));
    }
    for (const Side side : sides) {
      if (is_rxe()) {
        const std::string wire = lease_.wire(link, side);
        write_setting("/proc/sys/net/ipv6/conf/" + wire + "/disable_ipv6", "1");
        links_.set_up(wire, true);
        links_.add_upper(interface({link, side}), wire);
      }
      tune_interface(interface({link, side}), shape_.ipv6);
      links_.prepare_for_loss(interface({link, side}));
      links_.set_up(interface({link, side}), true);
      add_addresses(link, side);
    }
  }

  // An interface that is set down loses its IPv6 addresses.
  void add_addresses(int link, Side side) {
    for (PathEnd end{link, side}; end.path < shape_.paths; end.path += shape_.links) {
      links_.add_address(interface(end), address(end));
    }
  }

  void add_rules() {
    const std::string subnet = lease_.subnet(shape_.ipv6);
    std::vector<std::string> interfaces;
    for (int link = 0; link < shape_.links; ++link) {
      for (const Side side : sides) interfaces.push_back(interface({link, side}));
    }
    for (const std::string& name : interfaces) links_.add_rule({subnet, Rule::local_table, name});
    links_.add_rule({subnet, lease_.route_table()});
    // Besides sparing rxe an error, this is what makes the lack of a route matter to an IPv4 sender that is
    // bound to a link: the kernel would take the peer to be on that link.
    for (const std::string& name : interfaces) links_.add_rule({subnet, lease_.dead_end_table(), "", name});
    links_.add_rule({subnet, Rule::unreachable});
  }

  // Brings a link's routes and neighbours in line with its state.
  void configure(int link) {
    for (const Side side : sides) {
      if (!is_rxe() && down_.contains(interface({link, side}))) continue;
      const auto metric = static_cast<std::uint32_t>(2 * link + (side == Side::server ? 2 : 1));
      links_.set_route({lease_.dead_end_table(), lease_.subnet(shape_.ipv6), interface({link, side}), "",
                        lease_.unused_address(shape_.ipv6), metric},
                       true);
      for (PathEnd end{link, side}; end.path < shape_.paths; end.path += shape_.links) configure(end);
    }
  }

  // A veth pair answers ARP before the connection manager has begun to listen for the answer, which then
  // waits out its whole timeout. So neighbours are known in advance, unless they could never have been heard.
  void configure(PathEnd end) {
    const PathEnd peer = opposite(end);
    links_.set_neighbour(interface(end), address(peer), interface(peer),
                         !at_either_end(never_heard_, link_of(end)));
    links_.set_route({lease_.route_table(), address(peer), interface(end), address(end)},
                     !unrouted_.contains(address(end)) && !at_either_end(down_, link_of(end)));
  }

  // The carrier and rxe's table of addresses follow a change only some time later.
  void settle(int link) {
    for (int path = link; path < shape_.paths; path += shape_.links) {
      for (const Side side : sides) {
        if (!wait_until(settling_limit, [&] { return is_settled({path, side}); })) {
          throw RigBroke(interface({path, side}) + " did not follow a change of its link");
        }
      }
    }
  }

  bool is_settled(PathEnd end) {
    const bool up = read_setting("/sys/class/net/" + interface(end) + "/operstate") == "up";
    if (at_either_end(down_, link_of(end))) return !up;
    return up && (!is_rxe() || removals_.contains(device(end)) ||
                  has_gid(device(end), address(end), shape_.paths + 4));
  }

  const std::string driver_;
  const NetworkShape shape_;
  const Lease lease_ = Lease::acquire();
  std::mutex mutex_;
  Links links_;
  std::set<std::string> down_;         // Interfaces.
  std::set<std::string> never_heard_;  // Interfaces that became black holes before their first packet.
  std::set<std::string> unrouted_;     // The addresses whose route to the other end was removed.
  std::map<std::string, std::unique_ptr<DeviceRemoval>> removals_;
};

}  // namespace

std::unique_ptr<Network> make_network(std::string_view backend, const NetworkShape& shape) {
  if (backend != "rxe" && backend != "siw") throw BadInput(fmt::format("{} is neither rxe nor siw", backend));
  if (shape.paths < 1 || shape.paths > Lease::max_paths || shape.links < 1) {
    throw BadInput(fmt::format("real devices carry 1 to {} paths, on at least one link", Lease::max_paths));
  }
  NetworkShape used = shape;
  used.links = std::min(shape.links, shape.paths);
  auto network = std::make_unique<RealNetwork>(backend, used);
  network->build();
  return network;
}

}  // namespace verbstorm::host
