#include "sim/host/sockets.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cassert>
#include <cstring>

#include "sim/host/system.hpp"

namespace verbstorm::host {
namespace {

constexpr std::size_t max_descriptors = 2;

struct alignas(cmsghdr) Control : std::array<char, CMSG_SPACE(max_descriptors * sizeof(int))> {};

Descriptor abstract_socket(const std::string& name, int (*join)(int, const sockaddr*, socklen_t)) {
  Descriptor socket(checked(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "make a socket"));
  sockaddr_un address{AF_UNIX, {}};
  name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  if (join(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
  return socket;
}

}  // namespace

SocketPair::SocketPair() {
  int ends[2];
  checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "make a pair of sockets");
  ours = Descriptor(ends[0]);
  theirs = Descriptor(ends[1]);
  const timeval limit{300, 0};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    ::setsockopt(ours.get(), SOL_SOCKET, option, &limit, sizeof limit);
  }
}

Descriptor bind_abstract(const std::string& name) {
  return abstract_socket(name, ::bind);
}

Descriptor connect_abstract(const std::string& name) {
  return abstract_socket(name, ::connect);
}

void send_with_descriptors(int socket, std::string_view bytes, const std::vector<int>& descriptors) {
  assert(descriptors.size() <= max_descriptors);
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{nullptr, 0, &data, 1, nullptr, 0, 0};
  Control control{};
  if (const std::size_t size = descriptors.size() * sizeof(int); size != 0) {
    message.msg_control = control.data();
    message.msg_controllen = CMSG_SPACE(size);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    *header = {CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), descriptors.data(), size);
  }
  ::sendmsg(socket, &message, MSG_NOSIGNAL);
}

Packet receive_packet(int socket) {
  Packet packet{std::string(65536, '\0')};
  iovec data{packet.bytes.data(), packet.bytes.size()};
  Control control{};
  msghdr message{nullptr, 0, &data, 1, control.data(), control.size(), 0};
  const ssize_t size = ::recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
  if (size <= 0) return {};
  packet.bytes.resize(static_cast<std::size_t>(size));
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  for (std::size_t offset = 0; header != nullptr && CMSG_LEN(offset) < header->cmsg_len;
       offset += sizeof(int)) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(header) + offset, sizeof descriptor);
    packet.descriptors.emplace_back(descriptor);
  }
  return packet;
}

}  // namespace verbstorm::host
