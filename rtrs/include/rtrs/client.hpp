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

// Callbacks run on the library's threads, or inside Client::poll(). They may submit requests, take permits
// with try_permit() and read state. They must not throw, wait for a request or a permit, or call the
// functions that change paths or close the client.
namespace rtrs {

namespace client {
class Session;
}

enum class Policy : std::uint8_t { round_robin, min_inflight, min_latency };
std::string_view name(Policy policy);  // "round-robin"
// The name, the number, or "rr", "mi" or "ml", in any letter case.
Result<Policy> parse_policy(std::string_view text);

enum class LinkEvent : std::uint8_t {
  disconnected,  // The last connected path went.
  reconnected,   // The first one came back.
};

struct ClientOptions {
  std::string name;  // 1 to 254 characters, with no '/' or '.'; unique on the server.
  std::vector<PathAddress> paths;
  std::uint16_t port = default_port;
  Policy policy = Policy::min_inflight;

  // Each path has these and one service connection.
  unsigned io_connections = 1;
  unsigned polled_connections = 0;
  unsigned service_depth = 8;  // How many permits the service connection gives out at once.
  // Opens each read buffer to the server for that one request, where the device has type 2 windows.
  bool invalidate_reads = true;
  // Offers sequence numbers and epochs. Without them a server treats this client as it treats the kernel's.
  bool number_requests = true;

  Duration connect_timeout = std::chrono::seconds(30);    // For each connection, and for the info response.
  Duration disconnect_timeout = std::chrono::seconds(1);  // For the server to confirm an orderly close.
  Duration heartbeat_interval = std::chrono::seconds(5);
  unsigned heartbeat_misses = 5;  // A silent path fails after this many intervals and one or two more.
  // An attempt to reconnect starts after the delay and the back-off, and at random up to a quarter later.
  Duration reconnect_delay = std::chrono::seconds(1);
  Duration reconnect_backoff = std::chrono::seconds(1);
  int max_reconnect_attempts = -1;  // In a row; -1 for no limit.

  std::function<void(LinkEvent)> on_link;
};

// The sizes are the smallest that any path has connected with.
struct SessionLimits {
  std::size_t queue_depth = 0;  // The number of permits.
  std::size_t max_io_size = 0;
  std::size_t max_header_size = 0;  // For the user header.
  std::size_t max_segments = 0;
};

struct ClientPathInfo {
  PathId id = 0;
  PathAddress address;
  PathState state = PathState::connecting;
  Error last_error;    // Why it last failed; code 0 if it never did.
  std::string device;  // The device and port that it last connected through.
  unsigned device_port = 0;
  Duration latency{};  // The last heartbeat's round trip.
  std::uint64_t inflight = 0;
  // reset_statistics() zeroes the rest.
  Traffic traffic;
  std::uint64_t zero_copy = 0;  // Requests whose data was not copied.
  std::uint64_t failovers = 0;  // Requests moved to this path.
  std::uint64_t reconnects = 0;
  std::uint64_t failed_reconnects = 0;
};

// Which of a path's connections carries a permit's requests.
struct Lane {
  enum class Kind : std::uint8_t { io, service, polled };
  Kind kind = Kind::io;
  unsigned index = 0;

  static constexpr Lane io() { return {Kind::io}; }
  static constexpr Lane service() { return {Kind::service}; }
  static constexpr Lane polled(unsigned index) { return {Kind::polled, index}; }
};

// The right to have one request in flight, for as many requests in turn as the holder likes. Dropping it
// gives it back, at once or when its request completes.
class Permit {
 public:
  Permit() = default;
  Permit(Permit&& other) noexcept = default;
  Permit& operator=(Permit&& other) noexcept;
  ~Permit() { reset(); }

  void reset();
  explicit operator bool() const { return session_ != nullptr; }
  // Below the queue depth, and unique among live permits: an index for the holder's own state.
  [[nodiscard]] std::size_t id() const { return id_; }

 private:
  friend class Client;
  std::shared_ptr<client::Session> session_;
  std::uint32_t id_ = 0;
};

// The caller's memory, registered on every path. It must outlive the requests that use it.
class Memory {
 public:
  Memory() = default;
  Memory(Memory&& other) noexcept = default;
  Memory& operator=(Memory&& other) noexcept;
  ~Memory() { reset(); }

  void reset();
  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

 private:
  friend class Client;
  friend class client::Session;
  std::shared_ptr<client::Session> session_;
  std::span<std::byte> bytes_;
  std::uint32_t id_ = 0;
};

// One piece of a scatter list. Data is copied, except for a read of one segment, or a write of up to five,
// that all name the Memory they lie in.
template <typename Byte>
struct BasicSegment {
  std::span<Byte> bytes;
  const Memory* memory = nullptr;
};
using WriteSegment = BasicSegment<const std::byte>;
using ReadSegment = BasicSegment<std::byte>;

// Gets 0, the server's errno, or ECONNABORTED when no path was left to carry the request. After
// ECONNABORTED the request may or may not have run. With this library's server it does not run after a
// request that is submitted later.
using Completion = std::function<void(int error)>;

// One session with a server. Any thread may call any function.
class Client {
 public:
  // Connects every path in turn, or none.
  static Result<std::unique_ptr<Client>> open(ClientOptions options);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // Completes what is in flight and wakes whoever waits. No callback runs after it has returned, and later
  // calls fail with ECONNABORTED. Permits and Memory may outlive the client.
  void close();

  [[nodiscard]] SessionLimits limits() const;

  Result<Permit> get_permit(Lane lane = Lane::io());  // Waits for one.
  Result<Permit> try_permit(Lane lane = Lane::io());  // EAGAIN if none is free.

  // On success `done` runs exactly once, perhaps before the call returns, and may reuse or drop the permit.
  // On failure nothing was sent: EMSGSIZE, ECONNABORTED with no path, EBUSY if the permit is in use, EINVAL.
  // The header and the list are copied; the data must stay until `done` runs.
  Result<> write(const Permit& permit, std::span<const std::byte> header, std::span<const WriteSegment> data,
                 Completion done);
  Result<> read(const Permit& permit, std::span<const std::byte> header, std::span<const ReadSegment> data,
                Completion done);

  // Runs the completions of Lane::polled(index) without waiting; 0 means that there were none. Not for
  // callbacks.
  Result<std::size_t> poll(unsigned index);

  Result<Memory> register_memory(std::span<std::byte> bytes);

  // These four return when the work is done. ENOENT for an unknown path.
  Result<PathId> add_path(const PathAddress& address);
  Result<> remove_path(PathId path);
  Result<> disconnect_path(PathId path);  // It stays listed, and closed until reconnect_path().
  Result<> reconnect_path(PathId path);   // Skips the delay, and reports how the attempt ended.

  [[nodiscard]] std::vector<ClientPathInfo> paths() const;
  void reset_statistics();
  [[nodiscard]] Policy policy() const;
  void set_policy(Policy policy);
  void set_max_reconnect_attempts(int attempts);

 private:
  explicit Client(std::shared_ptr<client::Session> session);
  Result<Permit> take_permit(Lane lane, bool wait);

  std::shared_ptr<client::Session> session_;
};

}  // namespace rtrs
