#include "sim/guest/agent/processors.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdio>

#include "sim/core/failure.hpp"
#include "sim/host/system.hpp"
#include "sim/net/links.hpp"

namespace verbstorm::host::agent {
namespace {

// The receive path is patched when the first ingress filter comes, and again when the last one goes.
void keep_an_ingress_filter() {
  try {
    Links links;
    links.prepare_for_loss("spare0-peer");
    links.set_loss("spare0-peer", 0);
  } catch (const Failure& failure) {
    std::fprintf(stderr, "%s\n", failure.what());  // A user's kernel need not have such filters.
  }
}

// Each of the network's hash secrets is drawn at its first use, by code that is then patched out.
template <typename Address>
void draw_network_secrets(Address loopback) {
  auto* address = reinterpret_cast<sockaddr*>(&loopback);
  for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
    const Descriptor server(::socket(address->sa_family, type, 0));
    const Descriptor client(::socket(address->sa_family, type, 0));
    socklen_t size = sizeof loopback;
    if (::bind(server.get(), address, size) != 0 || ::getsockname(server.get(), address, &size) != 0) return;
    if (type == SOCK_STREAM) ::listen(server.get(), 1);
    ::sendto(client.get(), "", 1, MSG_NOSIGNAL, address, size);
    if (::connect(client.get(), address, size) == 0) ::send(client.get(), "", 1, MSG_NOSIGNAL);
  }
}

}  // namespace

void start_other_processors() {
  keep_an_ingress_filter();
  draw_network_secrets(sockaddr_in{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}});
  draw_network_secrets(sockaddr_in6{.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback});
  const std::string folder = "/sys/devices/system/cpu/";
  for (const std::string& name : names_in(folder)) {
    const std::string setting = folder + name + "/online";
    if (read_setting(setting) == "0" && !write_setting(setting, "1")) fail_to("start " + name);
  }
}

}  // namespace verbstorm::host::agent
