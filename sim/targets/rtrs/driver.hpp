#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <tl/expected.hpp>

#include "sim/targets/rtrs/play.hpp"

// What play() needs from an implementation of RTRS. Any task may call any function, several at once and after
// close() too. An int result is 0 or a positive errno. Waits go through rtrs::rt.
namespace verbstorm::scenario {

struct PathView {
  int number = -1;
  bool connected = false;
  bool gave_up = false;  // It stays closed until it is told to reconnect.
  std::uint64_t reads = 0;
  std::uint64_t writes = 0;
  std::uint64_t inflight = 0;
  std::uint64_t failovers = 0;
  std::uint64_t reconnects = 0;
  std::uint64_t failed_reconnects = 0;
};

inline constexpr std::uint64_t disk_size = std::uint64_t{1} << 30;

// One read or write of a disk that outlives sessions and servers.
struct Transfer {
  std::uint64_t id = 0;
  bool write = false;
  std::uint64_t offset = 0;  // A multiple of 4096, below disk_size.
  std::span<std::byte> data;
};

// Carries the transfers of one `io` step, and is used by one task.
class Channel {
 public:
  virtual ~Channel() = default;
  // On 0, `done` runs once, on any thread. On an error nothing was sent. Without `may_wait`, a full queue
  // is EAGAIN.
  virtual int submit(const Transfer& transfer, bool may_wait, std::function<void(int)> done) = 0;
  // Whether completions come only from poll(), which says whether it found any.
  [[nodiscard]] virtual bool polled() const { return false; }
  virtual bool poll() { return false; }
};

// One session.
class ClientDriver {
 public:
  virtual ~ClientDriver() = default;
  virtual void close() = 0;  // Completes what is in flight.
  virtual int control(PathControl::Verb verb, int path) = 0;
  virtual void set_policy(Policy policy) = 0;
  virtual std::vector<PathView> paths() = 0;
  // Every transfer of the channel lies in `memory`.
  virtual std::unique_ptr<Channel> channel(const Io& io, std::span<std::byte> memory) = 0;
  // Asked only with no IO going on: how many permits cannot be had.
  virtual std::size_t missing_permits() { return 0; }
};

class ServerDriver {
 public:
  virtual ~ServerDriver() = default;
  virtual void close() = 0;
  virtual int disconnect(int /*path*/) { return ENOENT; }
  virtual std::vector<PathView> paths() { return {}; }
  // Whether it holds nothing on behalf of any client.
  virtual bool empty() { return paths().empty(); }
};

class Driver {
 public:
  virtual ~Driver() = default;
  // Opens paths 0 to paths - 1. One session and one server exist at a time.
  virtual tl::expected<std::shared_ptr<ClientDriver>, int> open(int paths) = 0;
  virtual tl::expected<std::shared_ptr<ServerDriver>, int> start_server(const ServerSettings& settings) = 0;
  virtual void set_application(const Application& application) = 0;
};

inline constexpr std::uint16_t server_port = 1234;
inline constexpr Duration disconnect_timeout = 500ms;
inline constexpr Duration relisten_interval = 250ms;

// This project's stack on both sides. It needs Stage::referee.
std::unique_ptr<Driver> make_rtrs_driver(const Scenario& scenario, Stage& stage);

}  // namespace verbstorm::scenario
