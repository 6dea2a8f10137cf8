#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <rtrs/address.hpp>
#include <rtrs/common.hpp>

// The protocol has no authentication: whoever can reach the listening address is a client.
namespace rtrs {

namespace server {
class Listener;
struct Operation;
}  // namespace server

// Valid from on_connect until on_disconnect returns.
struct ServerSession {
  std::string name;
  std::size_t queue_depth = 0;
  std::shared_ptr<void> context;  // The application's: set it in on_connect. Dropped after on_disconnect.
};

// One request, to be answered once, now or later, from any thread. Dropping it unanswered replies EIO. A path
// cannot finish closing while one of its requests is unanswered.
class Request {
 public:
  Request() = default;
  explicit Request(server::Operation* operation) : operation_(operation) {}
  Request(Request&& other) noexcept;
  Request& operator=(Request&& other) noexcept;
  ~Request();

  explicit operator bool() const { return operation_ != nullptr; }
  [[nodiscard]] ServerSession& session() const;
  [[nodiscard]] PathId path() const;
  [[nodiscard]] std::size_t id() const;  // The permit's. No two unanswered requests of a session share one.
  [[nodiscard]] Direction direction() const;
  // Not aligned. Without always_invalidate the client can still change it, so copy it before checking it.
  [[nodiscard]] std::span<const std::byte> header() const;
  // What was written, or the room for a read's answer. Aligned to a page.
  [[nodiscard]] std::span<std::byte> data() const;

  // 0 or a positive errno; one that does not fit the protocol's 9 bits becomes EIO. Empties the request.
  void reply(int error = 0);

 private:
  server::Operation* operation_ = nullptr;
};

// A quarter of the machine's memory, or of what this process's cgroup allows if that is less.
std::size_t default_max_memory();

struct ServerOptions {
  std::vector<Address> listen;  // At least one. "ip:0.0.0.0", "ip:::" and "gid:::" are every one of a kind.
  std::uint16_t port = default_port;

  std::size_t queue_depth = 512;
  std::size_t chunk_size = 128 << 10;  // A power of two, at least 8 KiB. Headers take 4 KiB of it.
  bool always_invalidate = true;       // Revokes a chunk's key while its request is being served.

  Duration heartbeat_interval = std::chrono::seconds(5);
  unsigned heartbeat_misses = 5;
  Duration half_open_timeout = std::chrono::seconds(30);  // From a path's first connection to its handshake.
  Duration name_timeout = std::chrono::seconds(1);  // For a session to give up a name that another wants.
  Duration relisten_interval = std::chrono::seconds(1);  // After the device of a listening address has gone.

  // Beyond these two, over all sessions, a connection is refused with ENOSPC.
  std::size_t max_sessions = 256;
  std::size_t max_connections = 8192;
  // For chunks, of which a path takes queue_depth x chunk_size. The connections' queues may take half as much
  // again. Beyond either, a connection is refused with ENOMEM.
  std::size_t max_memory = default_max_memory();

  // Callbacks run on the library's threads, several at once, and must not close the server.
  // A session's first path is up. Return 0, or an errno to refuse it.
  std::function<int(ServerSession&)> on_connect;
  // Its last path is gone, and every request has been answered.
  std::function<void(ServerSession&)> on_disconnect;
  // The path receives nothing while this runs, so hand slow work to another thread.
  std::function<void(Request)> on_request;
  // A connection was rejected, or a path ended before its handshake was over.
  std::function<void(const PathAddress&, Error)> on_refusal;

  // A new session's requests wait for the unanswered writes of clients that have gone, since it may be one of
  // those clients. Turn this off only if the application keeps that order itself, as RNBD does for each file.
  bool order_sessions = true;
};

struct ServerPathInfo {
  PathId id = 0;
  std::string session;  // Empty until the handshake has named it.
  PathAddress address;
  PathState state = PathState::connecting;
  std::string device;
  unsigned device_port = 0;
  std::uint64_t inflight = 0;
  Traffic traffic;
};

// What counts against the limits.
struct ServerUsage {
  std::size_t sessions = 0;
  std::size_t connections = 0;
  std::size_t memory = 0;
};

// Any thread may call any function.
class Server {
 public:
  static Result<std::unique_ptr<Server>> open(ServerOptions options);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  // Closes every path, and so waits for unanswered requests. No callback runs after it has returned.
  void close();

  [[nodiscard]] std::vector<ServerPathInfo> paths() const;
  [[nodiscard]] ServerUsage usage() const;
  void reset_statistics();
  // Starts closing the path; its client will reconnect. ENOENT for an unknown one.
  Result<> disconnect_path(PathId path);

 private:
  explicit Server(std::unique_ptr<server::Listener> listener);

  std::unique_ptr<server::Listener> listener_;
};

}  // namespace rtrs
