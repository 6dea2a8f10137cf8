// Reading and writing, on whatever kind of descriptor.

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "sim/process/kernel/files.hpp"
#include "sim/process/kernel/sockets.hpp"

namespace verbstorm::process {
namespace {

Word address_of(const void* pointer) {
  return reinterpret_cast<Word>(pointer);
}

void* pointer_at(Word address) {
  return reinterpret_cast<void*>(address);
}

Transfer parse_transfer(Call& call) {
  const Word number = call.number;
  Transfer transfer{number == SYS_write || number == SYS_writev || number == SYS_sendto ||
                    number == SYS_sendmsg};
  if (number == SYS_readv || number == SYS_writev) {
    transfer.pieces = call.thread.read_array<iovec>(call.args[1], call.number_at(2));
  } else if (number == SYS_sendmsg || number == SYS_recvmsg) {
    const auto header = call.thread.read<msghdr>(call.args[1]);
    transfer = {
        transfer.sending,
        call.thread.read_array<iovec>(address_of(header.msg_iov), static_cast<Word>(header.msg_iovlen)),
        call.number_at(2),
        address_of(header.msg_name),
        header.msg_namelen,
        address_of(header.msg_control),
        header.msg_controllen};
  } else {
    transfer.pieces = {{pointer_at(call.args[1]), static_cast<std::size_t>(call.args[2])}};
  }
  if (number == SYS_sendto || number == SYS_recvfrom) {
    transfer.flags = call.number_at(3);
    transfer.address = call.args[4];
    if (transfer.address != 0)
      transfer.address_size =
          transfer.sending ? static_cast<socklen_t>(call.args[5]) : call.thread.read<socklen_t>(call.args[5]);
  }
  return transfer;
}

void report_source(Call& call, const Transfer& transfer) {
  Thread& thread = call.thread;
  const auto size = static_cast<socklen_t>(transfer.source.size());
  if (transfer.address != 0)
    thread.write_bytes(transfer.address, transfer.source.data(), std::min(size, transfer.address_size));
  if (call.number == SYS_recvfrom && transfer.address != 0) thread.write(call.args[5], size);
  if (call.number != SYS_recvmsg) return;
  auto header = thread.read<msghdr>(call.args[1]);
  header.msg_namelen = transfer.address != 0 ? size : 0;
  header.msg_controllen = transfer.control_size;
  header.msg_flags = transfer.result_flags;
  thread.write(call.args[1], header);
}

Word try_real_descriptor(Call& call, Transfer& transfer) {
  Simulation& simulation = call.simulation();
  if (!transfer.sending && call.file.mode == S_IFCHR) {  // The shim reads every device but the random ones.
    for (const iovec& piece : transfer.pieces)
      fill_randomly(call.thread, address_of(piece.iov_base), static_cast<Word>(piece.iov_len));
    return static_cast<Word>(transfer.size());
  }
  const Word result = call.file.mode == S_IFSOCK ? simulation.sockets->try_transfer(call, transfer)
                                                 : try_transfer(call, transfer);
  if (simulation.files->is_stream(call.file)) {
    simulation.files->drain_streams();
  } else if (result > 0) {
    simulation.wake_pollers();
    simulation.note_activity();
  }
  return result;
}

// A blocking write goes on until all is written, as does a receive with MSG_WAITALL.
Reply transfer_with_kernel(Call& call, Transfer& transfer, bool waits) {
  const bool whole =
      waits && (transfer.sending || (transfer.flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL);
  Word done = 0;
  const Reply reply = on_descriptor(call, call.simulation().pollers, transfer.sending, waits, [&]() -> Word {
    while (true) {
      const Word result = try_real_descriptor(call, transfer);
      if (result <= 0) return result;
      done += result;
      if (!whole || static_cast<std::size_t>(result) >= transfer.size()) return 0;
      transfer.advance(static_cast<std::size_t>(result));
    }
  });
  return done > 0 ? done : reply;
}

Reply send_several(Call& call) {
  int count = 0;
  for (Word at = call.args[1]; count < call.number_at(2); ++count, at += Word{sizeof(mmsghdr)}) {
    Call one{call.thread, SYS_sendmsg, {call.args[0], at, call.args[3]}, call.file};
    const Reply reply = transfer(one);
    if (reply.order != Order::resume || reply.result < 0) return count > 0 ? count : reply;
    call.thread.write(at + Word{offsetof(mmsghdr, msg_len)}, static_cast<unsigned>(reply.result));
  }
  return count;
}

}  // namespace

std::size_t Transfer::size() const {
  std::size_t total = 0;
  for (const iovec& piece : pieces) total += piece.iov_len;
  return total;
}

void Transfer::advance(std::size_t bytes) {
  for (iovec& piece : pieces) {
    const std::size_t step = std::min(bytes, piece.iov_len);
    piece = {static_cast<char*>(piece.iov_base) + step, piece.iov_len - step};
    bytes -= step;
  }
  std::erase_if(pieces, [](const iovec& piece) { return piece.iov_len == 0; });
  if (sending) control_size = 0;
}

std::string Transfer::gather(Thread& thread) const {
  std::string bytes;
  for (const iovec& piece : pieces) {
    const auto part = thread.read_array<char>(address_of(piece.iov_base), static_cast<Word>(piece.iov_len));
    bytes.append(part.begin(), part.end());
  }
  return bytes;
}

Word Transfer::scatter(Thread& thread, const void* bytes, std::size_t count) const {
  std::size_t done = 0;
  for (const iovec& piece : pieces) {
    const std::size_t step = std::min(count - done, piece.iov_len);
    thread.write_bytes(address_of(piece.iov_base), static_cast<const char*>(bytes) + done, step);
    done += step;
  }
  return static_cast<Word>(done);
}

Word fill_randomly(Thread& thread, Word address, Word size) {
  constexpr Word most = (1 << 25) - 1;  // As Linux once had it.
  size = std::clamp<Word>(size, 0, most);
  std::vector<std::uint64_t> words(static_cast<std::size_t>(size + 7) / 8);
  for (std::uint64_t& word : words) word = thread.simulation.random.next();
  thread.write_bytes(address, words.data(), static_cast<std::size_t>(size));
  return size;
}

Word try_transfer(Call& call, Transfer& transfer, const std::optional<std::string>& address) {
  constexpr std::size_t most_pieces = 200;  // What fits the mailbox.
  Thread& thread = call.thread;
  const std::size_t count = std::min(transfer.pieces.size(), most_pieces);
  const Word pieces = thread.lend_bytes(transfer.pieces.data(), count * sizeof(iovec));
  if (call.file.mode != S_IFSOCK) {
    const Word number = transfer.sending ? SYS_writev : SYS_readv;
    return thread.obey(Order::attempt, {number, {call.args[0], pieces, static_cast<Word>(count)}});
  }
  msghdr header{
      pointer_at(transfer.address), transfer.address_size, static_cast<iovec*>(pointer_at(pieces)), count,
      pointer_at(transfer.control), transfer.control_size};
  if (address || !transfer.sending) {
    const std::string name = address.value_or(std::string(sizeof(sockaddr_storage), '\0'));
    header.msg_name = name.empty() ? nullptr : pointer_at(thread.lend_bytes(name.data(), name.size()));
    header.msg_namelen = static_cast<socklen_t>(name.size());
  }
  const Word header_at = thread.lend(header);
  const Word result = thread.run(transfer.sending ? SYS_sendmsg : SYS_recvmsg, call.args[0], header_at,
                                 transfer.flags | MSG_DONTWAIT);
  if (transfer.sending || result < 0) return result;
  header = thread.returned<msghdr>(header_at);
  const auto name = thread.returned<sockaddr_storage>(address_of(header.msg_name));
  transfer.source.assign(reinterpret_cast<const char*>(&name), header.msg_namelen);
  transfer.control_size = header.msg_controllen;
  transfer.result_flags = header.msg_flags;
  return result;
}

Time socket_deadline(Call& call, bool sending) {
  Thread& thread = call.thread;
  if (call.file.mode != S_IFSOCK) return never;
  const Word value = thread.lend(timeval{});
  thread.run(SYS_getsockopt, call.args[0], SOL_SOCKET, sending ? SO_SNDTIMEO : SO_RCVTIMEO, value,
             thread.lend(socklen_t{sizeof(timeval)}));
  const auto limit = thread.returned<timeval>(value);
  if (limit.tv_sec == 0 && limit.tv_usec == 0) return never;
  return call.simulation().now() + std::chrono::seconds(limit.tv_sec) +
         std::chrono::microseconds(limit.tv_usec);
}

Reply on_descriptor(Call& call, WaitQueue& queue, bool sending, bool waits,
                    const std::function<Word()>& attempt) {
  if (const Word result = attempt(); result != -EAGAIN || !waits) return result;
  bool tried = true;
  return sleep_on_descriptor(call, {&queue, "a descriptor", socket_deadline(call, sending), -EAGAIN, true},
                             [&]() -> std::optional<Reply> {
                               const Word result = std::exchange(tried, false) ? -EAGAIN : attempt();
                               return result != -EAGAIN ? std::optional<Reply>(result) : std::nullopt;
                             });
}

Reply transfer(Call& call) {
  if (call.number == SYS_sendmmsg) return send_several(call);
  const std::shared_ptr<File> file = call.simulation().files->find(call.file);
  const bool plain = call.number == SYS_read || call.number == SYS_write || call.number == SYS_readv ||
                     call.number == SYS_writev;
  if (!plain && (file ? file->type : call.file.mode) != S_IFSOCK)
    return call.file.flags < 0 ? -EBADF : -ENOTSOCK;
  Transfer transfer = parse_transfer(call);
  const bool waits = (call.file.flags & O_NONBLOCK) == 0 && (transfer.flags & MSG_DONTWAIT) == 0;
  const auto use_file = [&] {
    return transfer.sending ? file->write(call, transfer) : file->read(call, transfer);
  };
  const Reply reply = file ? on_descriptor(call, file->readers, transfer.sending, waits, use_file)
                           : transfer_with_kernel(call, transfer, waits);
  if (!transfer.sending && reply.order == Order::resume && reply.result >= 0) report_source(call, transfer);
  return reply;
}

Reply send_file(Call& call) {
  const bool waits = (call.file.flags & O_NONBLOCK) == 0;
  return on_descriptor(call, call.simulation().pollers, true, waits, [&] {
    const Word result = call.thread.obey(Order::attempt, {call.number, call.args});
    call.simulation().files->drain_streams();
    if (result > 0) call.simulation().wake_pollers();
    return result;
  });
}

}  // namespace verbstorm::process
