#include "sim/process/kernel/sockets.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/un.h>

namespace verbstorm::process {
namespace {

using fabric::Address;

// A sockaddr_un with an abstract name.
std::string real_name(std::uint64_t inode) {
  return std::string{AF_UNIX, 0, 0} + fmt::format("verbstorm-{}", inode);
}

// The name is free again once the last descriptor has been closed.
bool is_open(std::uint64_t inode, bool stream) {
  const host::Descriptor probe(::socket(AF_UNIX, (stream ? SOCK_STREAM : SOCK_DGRAM) | SOCK_CLOEXEC, 0));
  const std::string name = real_name(inode);
  return ::bind(probe.get(), reinterpret_cast<const sockaddr*>(name.data()),
                static_cast<socklen_t>(name.size())) != 0;
}

std::string bytes_at(Thread& thread, Word address, Word size) {
  const auto bytes = thread.read_array<char>(address, size);
  return {bytes.begin(), bytes.end()};
}

// An abstract name, or the last part of a path, which two processes may come to from different folders.
std::string unix_name(Thread& thread, Word address, Word size) {
  std::string name = bytes_at(thread, address, size).erase(0, sizeof(sa_family_t));
  if (name.starts_with('\0')) return name;
  name.resize(std::min(name.find('\0'), name.size()));
  return std::filesystem::path(name).filename();
}

Address address_at(Thread& thread, Word at, Word size) {
  sockaddr_storage given{};
  thread.read_bytes(at, &given, std::min(static_cast<std::size_t>(size), sizeof given));
  if (given.ss_family != AF_INET && given.ss_family != AF_INET6) throw CallFailed{EAFNOSUPPORT};
  return fabric::read_address(reinterpret_cast<sockaddr*>(&given)).value_or(Address{});
}

std::string socket_address(Address address, int family) {
  sockaddr_storage written{};
  address.family = static_cast<sa_family_t>(family);
  fabric::write_address(address, 0, written);
  return {reinterpret_cast<char*>(&written), family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6)};
}

// For the calls that fill in a buffer and its size.
Word give(Thread& thread, Word buffer, Word size_at, const std::string& bytes) {
  if (buffer == 0) return 0;
  thread.write_bytes(buffer, bytes.data(),
                     std::min<std::size_t>(thread.read<socklen_t>(size_at), bytes.size()));
  thread.write(size_at, static_cast<socklen_t>(bytes.size()));
  return 0;
}

fabric::Gid ipv4_host(const char* text) {
  const in_addr_t host = ::inet_addr(text);
  return fabric::mapped_ipv4(&host);
}

bool is_here(const Address& address) {
  return address.is_wildcard() || address.is_loopback() || address.host == ipv4_host(host_address);
}

// An IPv6 wildcard takes IPv4 too, unless it has been told not to.
bool takes(const Address& local, bool ipv6_only, const Address& address) {
  if (!local.is_wildcard()) return local.host == address.host;
  return fabric::is_ipv4(local.host) == fabric::is_ipv4(address.host) ||
         (!fabric::is_ipv4(local.host) && !ipv6_only);
}

std::string int_bytes(int value) {
  return {reinterpret_cast<char*>(&value), sizeof value};
}

bool is_ipv6_only(const auto& socket) {
  const auto found = socket.options.find({IPPROTO_IPV6, IPV6_V6ONLY});
  return found != socket.options.end() && found->second != int_bytes(0);
}

}  // namespace

Reply Sockets::open(Call& call) {
  const int family = call.number_at(0);
  const int type = call.number_at(1) & ~(SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (family == AF_UNIX) return call.pass_on();
  if (family == AF_NETLINK) return open_netlink(call);
  const int protocol = call.number_at(2);
  if (family != AF_INET && family != AF_INET6) return -EAFNOSUPPORT;
  const int usual = type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP;
  if ((type != SOCK_STREAM && type != SOCK_DGRAM) || (protocol != 0 && protocol != usual))
    simulation_.refuse(call.thread, "an internet socket that is neither TCP nor UDP");
  const Word descriptor = call.thread.run(SYS_socket, AF_UNIX, call.args[1], 0);
  if (descriptor < 0) return descriptor;
  Socket& socket = sockets_[call.thread.describe(descriptor).inode] = {family, type == SOCK_STREAM};
  if (family == AF_INET) socket.local.host = ipv4_host("0.0.0.0");
  return descriptor;
}

Sockets::Entry* Sockets::find(const FileFacts& facts) {
  const auto found = sockets_.find(facts.inode);
  return facts.mode == S_IFSOCK && found != sockets_.end() ? &*found : nullptr;
}

Sockets::Entry* Sockets::named(const std::string& name) {
  const std::size_t dash = name.rfind('-');
  return dash != std::string::npos ? find({S_IFSOCK, 0, std::strtoull(name.c_str() + dash + 1, nullptr, 10)})
                                   : nullptr;
}

// A connection is no obstacle to binding its port again, as if every socket had SO_REUSEADDR.
Sockets::Entry* Sockets::holder_of(const Address& address, bool stream, bool listening) {
  for (const std::uint64_t inode : bound_) {
    Entry& entry = *sockets_.find(inode);
    const Socket& socket = entry.second;
    if (socket.stream != stream || socket.local.port != address.port || (stream && socket.connected))
      continue;
    const bool meets = takes(socket.local, is_ipv6_only(socket), address) ||
                       (!listening && takes(address, true, socket.local));
    if (meets && (!listening || !stream || socket.listening) && is_open(inode, stream)) return &entry;
  }
  return nullptr;
}

Word Sockets::bind(Call& call, Entry& entry, Address address) {
  auto& [inode, socket] = entry;
  if (socket.bound) return -EINVAL;
  if (!is_here(address)) return -EADDRNOTAVAIL;
  if (address.port != 0 && holder_of(address, socket.stream, false) != nullptr) return -EADDRINUSE;
  while (address.port == 0) {
    address.port = last_port_ = last_port_ == 60999 ? 32768 : last_port_ + 1;
    if (holder_of(address, socket.stream, false) != nullptr) address.port = 0;
  }
  const std::string name = real_name(inode);
  Thread& thread = call.thread;
  if (const Word error =
          thread.run(SYS_bind, call.args[0], thread.lend_bytes(name.data(), name.size()), name.size()))
    return error;
  socket.local = address;
  socket.bound = true;
  bound_.push_back(inode);
  return 0;
}

// Settles both ends of what is about to be sent to `address`.
Word Sockets::aim(Call& call, Entry& entry, Address& address) {
  if (!is_here(address)) return -ENETUNREACH;
  if (address.is_wildcard())
    address.host =
        fabric::is_ipv4(address.host) ? ipv4_host("127.0.0.1") : std::bit_cast<fabric::Gid>(in6addr_loopback);
  return entry.second.bound ? 0 : bind(call, entry, entry.second.local);
}

Reply Sockets::connect(Call& call, Entry& entry) {
  Thread& thread = call.thread;
  Socket& socket = entry.second;
  if (!socket.stream && thread.read<sa_family_t>(call.args[1]) == AF_UNSPEC) {
    socket.connected = false;
    return 0;
  }
  if (socket.stream && (socket.connected || socket.listening)) return -EISCONN;
  if (socket.error != 0) return -std::exchange(socket.error, 0);
  Address address = address_at(thread, call.args[1], call.number_at(2));
  if (const Word error = aim(call, entry, address)) return error;
  const auto join = [&] {
    socket.any_host |= socket.local.is_wildcard();
    if (socket.any_host) socket.local.host = address.host;
    socket.remote = address;
    socket.connected = true;
    return 0;
  };
  if (!socket.stream) return join();

  // With the listener's queue full even a socket that does not block waits, since it cannot finish later.
  const Reply reply = on_descriptor(call, simulation_.pollers, true, true, [&]() -> Word {
    const Entry* listener = holder_of(address, true, true);
    if (listener == nullptr) return -ECONNREFUSED;
    const std::string name = real_name(listener->first);
    const Word error = thread.obey(
        Order::attempt,
        {SYS_connect,
         {call.args[0], thread.lend_bytes(name.data(), name.size()), static_cast<Word>(name.size())}});
    return error != 0 ? error : join();
  });
  simulation_.wake_pollers();
  simulation_.note_activity();
  if ((call.file.flags & O_NONBLOCK) == 0 || (reply.result != 0 && reply.result != -ECONNREFUSED))
    return reply;
  socket.error = static_cast<int>(-reply.result);
  return -EINPROGRESS;
}

Reply Sockets::accept(Call& call, const Socket* listener) {
  Thread& thread = call.thread;
  const Word flags = call.number == SYS_accept4 ? call.args[3] : 0;
  return on_descriptor(call, simulation_.pollers, false, (call.file.flags & O_NONBLOCK) == 0, [&]() -> Word {
    const Word name_at = thread.lend(sockaddr_un{});
    const Word size_at = thread.lend(socklen_t{sizeof(sockaddr_un)});
    const Word descriptor =
        thread.obey(Order::attempt, {SYS_accept4, {call.args[0], name_at, size_at, flags}});
    if (descriptor < 0) return descriptor;
    const auto address = thread.returned<sockaddr_un>(name_at);
    std::string name(reinterpret_cast<const char*>(&address), thread.returned<socklen_t>(size_at));
    if (const Entry* peer = listener != nullptr ? named(name) : nullptr) {
      sockets_[thread.describe(descriptor).inode] = {.family = listener->family,
                                                     .stream = true,
                                                     .bound = true,
                                                     .connected = true,
                                                     .local = peer->second.remote,
                                                     .remote = peer->second.local,
                                                     .options = listener->options};
      name = socket_address(peer->second.local, listener->family);
    }
    give(thread, call.args[1], call.args[2], name);
    simulation_.wake_pollers();
    return descriptor;
  });
}

// The program may talk to itself, but not to the host's daemons.
Word Sockets::refusal_of(const std::string& name) const {
  if (unix_names_.contains(name)) return 0;
  return name.starts_with('\0') ? -ECONNREFUSED : -ENOENT;
}

Reply Sockets::answer_unix(Call& call) {
  if (call.number == SYS_accept || call.number == SYS_accept4) return accept(call, nullptr);
  if (call.number == SYS_shutdown) simulation_.wake_pollers();
  if (call.file.mode != S_IFSOCK || (call.number != SYS_bind && call.number != SYS_connect))
    return call.pass_on();
  const std::string name = unix_name(call.thread, call.args[1], call.number_at(2));
  if (call.number == SYS_bind) return unix_names_.insert(name), call.pass_on();
  if (const Word error = refusal_of(name)) return error;
  simulation_.wake_pollers();
  return on_descriptor(call, simulation_.pollers, true, (call.file.flags & O_NONBLOCK) == 0,
                       [&] { return call.thread.obey(Order::attempt, {call.number, call.args}); });
}

Word Sockets::use_option(Call& call, Socket& socket) {
  Thread& thread = call.thread;
  const std::pair option{call.number_at(1), call.number_at(2)};
  const auto is = [&](int name) { return option == std::pair{SOL_SOCKET, name}; };
  const bool kept_here = option.first != SOL_SOCKET || is(SO_REUSEPORT) || is(SO_BINDTODEVICE);
  if (call.number == SYS_setsockopt) {
    if (!kept_here) return call.pass_on();
    socket.options[option] = bytes_at(thread, call.args[3], call.number_at(4));
    return 0;
  }
  int value = 0;
  if (is(SO_ERROR) && socket.error != 0) {
    value = std::exchange(socket.error, 0);
  } else if (is(SO_DOMAIN) || is(SO_PROTOCOL)) {
    value = is(SO_DOMAIN) ? socket.family : socket.stream ? IPPROTO_TCP : IPPROTO_UDP;
  } else if (!kept_here) {
    return call.pass_on();
  } else if (const auto set = socket.options.find(option); set != socket.options.end()) {
    return give(thread, call.args[3], call.args[4], set->second);
  } else if (option == std::pair<int, int>{IPPROTO_TCP, TCP_MAXSEG}) {
    value = 1460;
  }
  return give(thread, call.args[3], call.args[4], int_bytes(value));
}

Reply Sockets::answer(Call& call) {
  Entry* entry = find(call.file);
  if (entry == nullptr) return answer_unix(call);
  Thread& thread = call.thread;
  Socket& socket = entry->second;
  switch (call.number) {
    case SYS_bind:
      return bind(call, *entry, address_at(thread, call.args[1], call.number_at(2)));
    case SYS_listen: {
      if (!socket.bound) bind(call, *entry, socket.local);
      const Word error = thread.run(SYS_listen, call.args[0], std::max(call.number_at(1), 128));
      socket.listening = error == 0;
      if (socket.listening) simulation_.note_listener();
      return error;
    }
    case SYS_connect:
      return connect(call, *entry);
    case SYS_accept:
    case SYS_accept4:
      return accept(call, &socket);
    case SYS_shutdown:
      if (!socket.connected && !socket.listening) return -ENOTCONN;
      socket.shut_for_writing |= call.number_at(1) != SHUT_RD;
      return answer_unix(call);
    case SYS_getsockname:
      return give(thread, call.args[1], call.args[2], socket_address(socket.local, socket.family));
    case SYS_getpeername:
      if (!socket.connected) return -ENOTCONN;
      return give(thread, call.args[1], call.args[2], socket_address(socket.remote, socket.family));
    case SYS_getsockopt:
    case SYS_setsockopt:
      return use_option(call, socket);
    default:
      return -EINVAL;
  }
}

Word Sockets::try_transfer(Call& call, Transfer& transfer) {
  Entry* entry = find(call.file);
  if (entry == nullptr && transfer.sending && transfer.address != 0) {
    if (const Word error = refusal_of(unix_name(call.thread, transfer.address, transfer.address_size)))
      return error;
  }
  if (entry == nullptr) return process::try_transfer(call, transfer);
  Socket& socket = entry->second;
  if (socket.error != 0) return -std::exchange(socket.error, 0);
  if (socket.stream && !socket.connected) return transfer.sending ? -EPIPE : -ENOTCONN;
  if (!transfer.sending) {
    const Word result = process::try_transfer(call, transfer);
    const Entry* sender = socket.stream ? nullptr : named(transfer.source);
    Address source = sender != nullptr ? sender->second.local : Address{};
    if (source.is_wildcard()) source.host = ipv4_host("127.0.0.1");
    transfer.source = sender != nullptr ? socket_address(source, socket.family) : "";
    return result;
  }
  if (socket.stream) {
    // TCP takes one write for a peer that has closed. It is the answer to that which breaks the pipe.
    const bool forgiven = !socket.reset && !socket.shut_for_writing;
    Transfer quiet = transfer;
    if (forgiven) quiet.flags |= MSG_NOSIGNAL;
    const Word result = process::try_transfer(call, quiet, "");
    if (result != -EPIPE || !forgiven) return result;
    socket.reset = true;
    return static_cast<Word>(transfer.size());
  }
  if (transfer.address == 0 && !socket.connected) return -EDESTADDRREQ;
  Address address = transfer.address != 0 ? address_at(call.thread, transfer.address, transfer.address_size)
                                          : socket.remote;
  if (const Word error = aim(call, *entry, address)) return error;
  const Entry* receiver = holder_of(address, false, true);
  if (receiver != nullptr) process::try_transfer(call, transfer, real_name(receiver->first));
  if (receiver == nullptr && socket.connected) return -ECONNREFUSED;
  return static_cast<Word>(transfer.size());
}

void Sockets::correct_poll(Thread& thread, Word array, Word count) {
  if (sockets_.empty()) return;
  for (pollfd each : thread.read_array<pollfd>(array, count)) {
    if (const Entry* entry = (each.revents & POLLHUP) != 0 ? find(thread.describe(each.fd)) : nullptr) {
      const Socket& socket = entry->second;
      const bool half_open = socket.connected && !socket.shut_for_writing && !socket.reset;
      if (half_open && (each.revents & POLLERR) == 0 && each.revents != POLLHUP) each.revents &= ~POLLHUP;
      if (socket.error != 0) each.revents |= POLLERR;
      thread.write(array, each);
    }
    array += Word{sizeof each};
  }
}

std::string Sockets::listing(int family) {
  std::string text =
      "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n";
  const std::size_t first_word = family == AF_INET ? 3 : 0;
  for (int row = 0; const std::uint64_t inode : bound_) {
    const Socket& socket = sockets_.at(inode);
    if (!socket.listening || socket.family != family || !is_open(inode, true)) continue;
    const auto words = std::bit_cast<std::array<std::uint32_t, 4>>(socket.local.host);
    std::string host;
    for (const std::uint32_t word : std::span(words).subspan(first_word)) host += fmt::format("{:08X}", word);
    text += fmt::format(
        "{:4}: {}:{:04X} {}:0000 0A 00000000:00000000 00:00000000 00000000     0        0 {} 1 "
        "0000000000000000 100 0 0 10 0\n",
        row, host, socket.local.port, std::string(host.size(), '0'), row + 1);
    ++row;
  }
  return text;
}

}  // namespace verbstorm::process
