#pragma once

#include <sys/stat.h>
#include <sys/uio.h>

#include <map>

#include "sim/process/kernel/calls.hpp"

namespace verbstorm::process {

// Any of the ways to read or write, in the terms of sendmsg and recvmsg.
struct Transfer {
  bool sending = false;
  std::vector<iovec> pieces;  // In the program's memory.
  int flags = 0;
  Word address = 0;  // Of a sockaddr.
  socklen_t address_size = 0;
  Word control = 0;
  std::size_t control_size = 0;
  // What a receive has learnt.
  std::string source;
  int result_flags = 0;

  [[nodiscard]] std::size_t size() const;
  void advance(std::size_t bytes);
  [[nodiscard]] std::string gather(Thread& thread) const;
  // Returns how much of it fitted.
  Word scatter(Thread& thread, const void* bytes, std::size_t count) const;
};

// A file that exists only in the simulation. The program holds the reading end of a real pipe in its place,
// so dup, fork, poll and epoll need no help. The pipe holds a byte while the file is ready.
class File {
 public:
  explicit File(Simulation& simulation) : simulation_(simulation) {}
  virtual ~File() = default;

  // Either returns -EAGAIN where it has to wait for set_ready().
  virtual Word read(Call& /*call*/, Transfer& /*transfer*/) { return -EINVAL; }
  virtual Word write(Call& /*call*/, Transfer& /*transfer*/) { return -EINVAL; }
  virtual Reply control(Call& /*call*/) { return -ENOTSOCK; }
  // The last descriptor has been closed.
  virtual void release() {}

  // Each further `true` is a new edge for epoll.
  void set_ready(bool ready);
  // Ready whenever this descriptor of the fabric's is.
  void follow(int signal);

  mode_t type = 0;  // As fstat gives it.
  WaitQueue readers;

 protected:
  Simulation& simulation_;

 private:
  friend class Files;
  host::Descriptor pipe_;
  int signal_ = -1;
  bool ready_ = false;
  bool shown_ = false;  // What the pipe says.
  bool new_edge_ = false;
};

class Files {
 public:
  explicit Files(Simulation& simulation);

  // Returns the thread's descriptor for it. `flags` may have O_CLOEXEC and O_NONBLOCK.
  Word open(Thread& thread, std::shared_ptr<File> file, int flags);
  [[nodiscard]] std::shared_ptr<File> find(const FileFacts& facts) const;
  // Brings the pipes up to date. Only a thread that polls could tell that they were not.
  void show_readiness();
  void release_closed();

  // The standard output and error of every process are pipes to the supervisor, wherever they go from there.
  [[nodiscard]] int stream(int number) const {
    return streams_.at(static_cast<std::size_t>(number) - 1).in.get();
  }
  [[nodiscard]] bool is_stream(const FileFacts& facts) const;
  void drain_streams();

  std::uint64_t pipes_opened_for_writing = 0;  // Named ones.

 private:
  friend class File;
  struct Stream {
    host::Descriptor in;
    host::Descriptor out;
    std::uint64_t inode = 0;
  };

  Simulation& simulation_;
  std::vector<std::pair<std::uint64_t, std::shared_ptr<File>>> open_;  // By inode, oldest first.
  std::map<int, File*> followers_;
  std::array<Stream, 2> streams_;
};

// transfers.cpp
Word fill_randomly(Thread& thread, Word address, Word size);
// One try at the real descriptor. `address` stands in for the program's own.
Word try_transfer(Call& call, Transfer& transfer, const std::optional<std::string>& address = {});
// From SO_RCVTIMEO or SO_SNDTIMEO.
Time socket_deadline(Call& call, bool sending);
// Repeats `attempt` while it gives -EAGAIN, if the call's descriptor blocks.
Reply on_descriptor(Call& call, WaitQueue& queue, bool sending, bool waits,
                    const std::function<Word()>& attempt);

}  // namespace verbstorm::process
