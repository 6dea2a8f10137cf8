#include "sim/net/devices.hpp"

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <rdma/rdma_netlink.h>

#include <functional>

#include "sim/core/failure.hpp"
#include "sim/host/system.hpp"
#include "sim/net/netlink.hpp"

namespace verbstorm::host {
namespace {

const char* const sysfs = "/sys/class/infiniband/";
constexpr std::uint8_t port_active = 4;

using OnReply = std::function<void(nlmsghdr*)>;

Owned<nl_msg> make_message(int command, int flags = 0) {
  Owned<nl_msg> message(nlmsg_alloc_simple(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), flags), nlmsg_free);
  if (!message) throw std::bad_alloc();
  return message;
}

// Returns libnl's result.
int ask_kernel(const Owned<nl_msg>& message, OnReply on_reply = [](nlmsghdr*) {}) {
  const auto socket = open_netlink(NETLINK_RDMA);
  const auto forward = [](nl_msg* reply, void* target) -> int {
    (*static_cast<OnReply*>(target))(nlmsg_hdr(reply));
    return NL_OK;
  };
  nl_socket_modify_cb(socket.get(), NL_CB_VALID, NL_CB_CUSTOM, forward, &on_reply);
  const int result = nl_send_auto(socket.get(), message.get());
  return result < 0 ? result : nl_recvmsgs_default(socket.get());
}

std::string text_of(nlmsghdr* reply, int attribute) {
  const nlattr* found = nlmsg_find_attr(reply, 0, attribute);
  return found ? nla_get_string(found) : "";
}

std::vector<std::pair<std::string, std::uint32_t>> device_indices() {
  std::vector<std::pair<std::string, std::uint32_t>> indices;
  const auto collect = [&indices](nlmsghdr* reply) {
    if (const nlattr* index = nlmsg_find_attr(reply, 0, RDMA_NLDEV_ATTR_DEV_INDEX)) {
      indices.emplace_back(text_of(reply, RDMA_NLDEV_ATTR_DEV_NAME), nla_get_u32(index));
    }
  };
  check_netlink(ask_kernel(make_message(RDMA_NLDEV_CMD_GET, NLM_F_DUMP), collect), "list the RDMA devices");
  return indices;
}

}  // namespace

// Netlink does not name the driver, but each soft one describes its nodes in its own way.
std::string driver_of(const std::string& name) {
  const std::string description = read_setting(sysfs + name + "/node_desc");
  if (description == "rxe") return "rxe";
  return description.starts_with("Software iWARP") ? "siw" : "";
}

std::vector<Device> list_devices() {
  std::vector<Device> devices;
  if (names_in(sysfs).empty()) return devices;
  for (const auto& [name, index] : device_indices()) {
    Device device{name, driver_of(name)};
    const auto request = make_message(RDMA_NLDEV_CMD_PORT_GET);
    nla_put_u32(request.get(), RDMA_NLDEV_ATTR_DEV_INDEX, index);
    nla_put_u32(request.get(), RDMA_NLDEV_ATTR_PORT_INDEX, 1);
    const int result = ask_kernel(request, [&device](nlmsghdr* reply) {
      device.link = text_of(reply, RDMA_NLDEV_ATTR_NDEV_NAME);
      const nlattr* state = nlmsg_find_attr(reply, 0, RDMA_NLDEV_ATTR_PORT_STATE);
      device.active = state != nullptr && nla_get_u8(state) == port_active;
    });
    if (result >= 0 || device_exists(name)) devices.push_back(device);
  }
  return devices;
}

bool device_exists(const std::string& name) {
  return ::access((sysfs + name).c_str(), F_OK) == 0;
}

void create_device(const std::string& name, std::string_view driver, const std::string& link) {
  const std::string type(driver);
  const auto request = make_message(RDMA_NLDEV_CMD_NEWLINK);
  nla_put_string(request.get(), RDMA_NLDEV_ATTR_DEV_NAME, name.c_str());
  nla_put_string(request.get(), RDMA_NLDEV_ATTR_LINK_TYPE, type.c_str());
  nla_put_string(request.get(), RDMA_NLDEV_ATTR_NDEV_NAME, link.c_str());
  const int result = ask_kernel(request);
  if (result == -NLE_INVAL) {
    throw CannotRun("this kernel has no " + type + " driver, or it cannot use the interface " + link);
  }
  check_netlink(result, "add " + type + " device " + name + " on " + link);
}

void delete_device(const std::string& name) {
  for (const auto& [listed, index] : device_indices()) {
    if (listed != name) continue;
    const auto request = make_message(RDMA_NLDEV_CMD_DELLINK);
    nla_put_u32(request.get(), RDMA_NLDEV_ATTR_DEV_INDEX, index);
    check_netlink(ask_kernel(request), "remove device " + name);
  }
}

}  // namespace verbstorm::host
