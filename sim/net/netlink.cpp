#include "sim/net/netlink.hpp"

#include <netlink/netlink.h>

#include "sim/core/failure.hpp"

namespace verbstorm::host {

Owned<nl_sock> open_netlink(int protocol) {
  Owned<nl_sock> socket(nl_socket_alloc(), nl_socket_free);
  if (!socket) throw std::bad_alloc();
  const int result = nl_connect(socket.get(), protocol);
  if (result == -NLE_PROTO_MISMATCH) {
    throw CannotRun("this kernel has no RDMA support; the guest has: try verbstorm vm");
  }
  check_netlink(result, "open a netlink socket");
  return socket;
}

void check_netlink(int result, const std::string& action) {
  if (result >= 0) return;
  const std::string message = "cannot " + action + ": " + nl_geterror(result);
  if (result == -NLE_PERM || result == -NLE_NOACCESS) throw CannotRun(message + "; this needs root");
  if (result == -NLE_OPNOTSUPP) throw CannotRun(message + "; this kernel lacks the driver");
  throw RigBroke(message);
}

}  // namespace verbstorm::host
