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

// What a probe may use.
struct Probing {
  Referee& referee;
  bool quiet = false;  // No other step is under way.
  // Waits for an answer from the server. If it is swallowed, the paths are taken down to end the wait.
  std::function<void(const std::function<bool()>& answered)> await;

  // `outcome` is what came of `mistake`, and `due` the errno that the stack promises.
  void expect(std::string_view mistake, int outcome, int due) const;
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
  virtual void probe(Probe::Kind /*kind*/, const Probing& /*probing*/) {}

  Open opened;              // How, with numbers that exist.
  bool is_closing = false;  // Under the referee's lock.
};

class ServerDriver {
 public:
  virtual ~ServerDriver() = default;
  virtual void close() = 0;
  virtual int disconnect(int /*path*/) { return ENOENT; }
  virtual std::vector<PathView> paths() { return {}; }
  // Whether it holds nothing on behalf of any client.
  virtual bool empty() { return paths().empty(); }
  // Beside a close that is under way, if it allows that. False if it returned too soon.
  virtual bool close_too() { return true; }
  // What it holds beyond its limits, or nothing.
  virtual std::string excess() { return {}; }
  // Of a script that nothing troubles: what is wrong with its last client's having failed with this errno.
  virtual std::string objection(int /*error*/) { return {}; }
  virtual void probe(Probe::Kind /*kind*/, const Probing& /*probing*/) {}
};

class Driver {
 public:
  virtual ~Driver() = default;
  // Its numbers exist, and it has a name. Each client has one session at a time, and each server runs once.
  virtual tl::expected<std::shared_ptr<ClientDriver>, int> open(const Open& open) = 0;
  virtual tl::expected<std::shared_ptr<ServerDriver>, int> start_server(int server,
                                                                        const ServerSettings& settings) = 0;
  virtual void set_application(const Application& /*application*/) {}
  virtual void set_disk(const Disk& /*disk*/) {}
};

// The port between the two is the kernel's server's.
constexpr std::uint16_t port_of(int server) {
  return static_cast<std::uint16_t>(1234 + 2 * server);
}
// The names of other sessions are scripted peers'.
inline constexpr std::string_view session_prefix = "scenario-";
inline constexpr Duration disconnect_timeout = 500ms;
inline constexpr Duration relisten_interval = 250ms;

// This project's stack on both sides. They need Stage::referee.
std::unique_ptr<Driver> make_rtrs_driver(const Scenario& scenario, Stage& stage);
std::unique_ptr<Driver> make_rnbd_driver(const Scenario& scenario, Stage& stage);

}  // namespace verbstorm::scenario
