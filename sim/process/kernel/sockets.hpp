#pragma once

#include <map>
#include <set>

#include "sim/fabric/network/address.hpp"
#include "sim/process/kernel/files.hpp"

namespace verbstorm::process {

// TCP and UDP between the program's processes. Each such socket is really a Unix one with an abstract name,
// which carries data the same way every time and can reach no network. The addresses are kept here.
class Sockets {
 public:
  explicit Sockets(Simulation& simulation) : simulation_(simulation) {}

  Reply open(Call& call);
  Reply answer(Call& call);
  Word try_transfer(Call& call, Transfer& transfer);
  // A Unix socket shows POLLHUP when its peer has closed, and TCP does not.
  void correct_poll(Thread& thread, Word array, Word count);
  // As /proc/net/tcp or tcp6, with the listeners only.
  std::string listing(int family);

 private:
  struct Socket {
    int family = 0;
    bool stream = false;
    bool bound = false;
    bool any_host = false;  // Each connect chooses its local one.
    bool listening = false;
    bool connected = false;
    bool shut_for_writing = false;
    bool reset = false;  // It has written to a peer that had closed.
    int error = 0;
    fabric::Address local;
    fabric::Address remote;
    std::map<std::pair<int, int>, std::string> options;  // Those of IP and TCP, which change nothing here.
  };
  using Entry = std::pair<const std::uint64_t, Socket>;

  Entry* find(const FileFacts& facts);
  Entry* named(const std::string& name);
  Entry* holder_of(const fabric::Address& address, bool stream, bool listening);
  Word bind(Call& call, Entry& entry, fabric::Address address);
  Word aim(Call& call, Entry& entry, fabric::Address& address);
  Reply connect(Call& call, Entry& entry);
  Reply accept(Call& call, const Socket* listener);
  [[nodiscard]] Word refusal_of(const std::string& name) const;
  Reply answer_unix(Call& call);
  Word use_option(Call& call, Socket& socket);

  Simulation& simulation_;
  std::map<std::uint64_t, Socket> sockets_;  // By inode.
  std::vector<std::uint64_t> bound_;         // Oldest first.
  std::set<std::string> unix_names_;
  std::uint16_t last_port_ = 40000;
};

}  // namespace verbstorm::process
