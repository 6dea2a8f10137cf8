#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/host/descriptor.hpp"

// Unix sockets between processes of this machine.
namespace verbstorm::host {

// A stream. A read or write at our end gives up after five minutes.
struct SocketPair {
  SocketPair();
  Descriptor ours;
  Descriptor theirs;
};

// A name in the abstract namespace is held by one socket at a time, and goes when that does, so it is a lock
// that a killed process cannot leave behind. Both return nothing if they fail.
Descriptor bind_abstract(const std::string& name);
Descriptor connect_abstract(const std::string& name);

// A peer that has gone is noticed by the next read.
void send_with_descriptors(int socket, std::string_view bytes, const std::vector<int>& descriptors);

struct Packet {
  std::string bytes;  // Empty if the peer has gone.
  std::vector<Descriptor> descriptors;
};
Packet receive_packet(int socket);

}  // namespace verbstorm::host
