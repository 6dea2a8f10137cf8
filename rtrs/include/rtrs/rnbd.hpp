#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <rtrs/client.hpp>
#include <rtrs/server.hpp>

// RNBD: block devices over RTRS, in the Linux kernel's wire format. Link with librtrs-rnbd.
namespace rtrs::rnbd {

// A device has at most one writer, and a second if that one asks for migration.
enum class Access : std::uint8_t { read_only, read_write, migration };

// Sizes are in bytes, and a limit of 0 means that the device lacks the operation.
struct DeviceInfo {
  std::uint64_t size = 0;
  std::size_t block_size = 0;  // Offsets and lengths are multiples of it.
  std::size_t max_io_size = 0;
  std::uint64_t max_discard_size = 0;
  std::uint64_t max_write_zeroes_size = 0;
  std::size_t queue_depth = 0;  // How many permits may be held. With more, the device cannot be reopened.
  // 1 at first, and one more for each reopen. If it has changed, the server may have lost power, and with it
  // whatever was written but not flushed.
  std::uint64_t opens = 0;
};

// One remote device, in a session of its own. It is reopened after each reconnect. Any thread may call any
// function, but callbacks must not call close() or wait_until_open().
class Client {
 public:
  static Result<std::unique_ptr<Client>> open(ClientOptions options, std::string device, Access access);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // Closes the device and then the session, which completes what is in flight. It is no flush.
  Result<> close();

  // For permits, registered memory and path control.
  [[nodiscard]] rtrs::Client& session();
  [[nodiscard]] DeviceInfo info() const;
  // Fails with the reason why the last reopen did, or else ETIMEDOUT.
  Result<> wait_until_open(Duration limit);

  // These behave as rtrs::Client's read() and write(). While the device is not open they fail with ENOTCONN,
  // as may a request in flight; like ECONNABORTED, that may pass. A bad range is EINVAL, a change to a
  // read-only device EROFS, and an operation that the device lacks EOPNOTSUPP.
  Result<> read(const Permit& permit, std::uint64_t offset, ReadSegment data, Completion done);
  Result<> write(const Permit& permit, std::uint64_t offset, WriteSegment data, Completion done);
  // With FUA: the data is durable when it completes.
  Result<> write_durably(const Permit& permit, std::uint64_t offset, WriteSegment data, Completion done);
  // Makes durable every write that has completed.
  Result<> flush(const Permit& permit, Completion done);
  Result<> discard(const Permit& permit, std::uint64_t offset, std::uint64_t length, Completion done);
  Result<> write_zeroes(const Permit& permit, std::uint64_t offset, std::uint64_t length, Completion done);

 private:
  struct State;
  explicit Client(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

struct ExportOptions {
  std::string folder;  // The regular files under it are the devices.
  bool read_only = false;
  // A line for each session, refusal, open, close, disk error and loss of data. Several threads call it at
  // once.
  std::function<void(const std::string&)> log;
};

// There is no authentication: whoever can reach the listening address can use every exported file.
class Server {
 public:
  // The callbacks and order_sessions in `transport` are replaced.
  static Result<std::unique_ptr<Server>> open(ServerOptions transport, ExportOptions exports);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  // Closes every session and flushes what they wrote. Fails if any flush has, since the server was opened.
  Result<> close();

  [[nodiscard]] rtrs::Server& transport();

 private:
  struct State;
  explicit Server(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace rtrs::rnbd
