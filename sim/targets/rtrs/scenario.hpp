#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sim/core/network.hpp"
#include "sim/core/types.hpp"
#include "sim/faults/fault.hpp"
#include "sim/run/recording.hpp"
#include "sim/targets/rtrs/peer_script.hpp"

// A scenario as a plain value: what a file holds, and what the fuzzer generates. docs/scenarios.md says what
// each key means. Any step is safe in any state and order, from parallel branches too.
namespace verbstorm::scenario {

using namespace std::chrono_literals;

inline constexpr int max_paths = 8;  // Of all clients together.
inline constexpr int max_servers = 2;
inline constexpr std::uint32_t header_room = 4096;  // The part of a chunk that cannot hold data.

enum class Implementation : std::uint8_t { user, kernel };
enum class Policy : std::uint8_t { round_robin, min_inflight, min_latency };

// What the requests mean: those of an application of the bench's own, or RNBD's on a simulated disk.
enum class Service : std::uint8_t { rtrs, rnbd };
enum class Access : std::uint8_t { read_write, read_only, migration };

struct ServerSettings {
  Implementation implementation = Implementation::user;
  int queue_depth = 4;
  std::uint32_t chunk_size = 8192;  // A power of two, from 8192.
  bool always_invalidate = false;
  Duration heartbeat_interval = 2s;
  int heartbeat_misses = 5;
  Duration handshake_timeout = 30s;
  // 0: no limit.
  int max_sessions = 0;
  int max_connections = 0;
  std::uint32_t max_memory = 0;
  // RNBD's folder.
  bool read_only = false;
  bool in_memory = false;
  // RNBD: it serves nothing, and gets this wrong when a device is opened.
  enum class Lie : std::uint8_t {
    none,
    info_type,
    open_type,
    small_blocks,
    odd_blocks,
    huge_blocks,
    huge_device
  };
  Lie lie = Lie::none;

  [[nodiscard]] bool limited() const { return max_sessions != 0 || max_connections != 0 || max_memory != 0; }

  bool operator==(const ServerSettings&) const = default;
};

struct ClientSettings {
  Implementation implementation = Implementation::user;
  int paths = 1;
  int devices = 0;  // 0: one for each path.
  bool ipv6 = false;
  int io_connections = 1;
  int poll_connections = 0;
  bool invalidate_reads = false;
  Policy policy = Policy::min_inflight;
  Duration connect_timeout = 10s;
  Duration reconnect_delay = 100ms;
  int max_reconnect_attempts = -1;  // -1: no limit.
  Duration heartbeat_interval = 2s;
  int heartbeat_misses = 5;
  bool number_requests = true;

  bool operator==(const ClientSettings&) const = default;
};

// An expected outcome is 0, a positive errno, or one of these.
inline constexpr int any_error = -1;
inline constexpr int any_outcome = -2;

struct Open {
  int paths = 0;  // Opens only the first so many, which leaves the rest to add_path. 0: all.
  int error = 0;
  int client = 0;
  int server = 0;
  std::string name;    // Of the session. Empty: one that no other has had.
  std::string device;  // RNBD's. Empty: the client's own disk.
  Access access = Access::read_write;
  bool operator==(const Open&) const = default;
};

struct Close {
  int client = 0;
  bool operator==(const Close&) const = default;
};

struct PathControl {
  enum class Verb : std::uint8_t { add_path, remove_path, disconnect, reconnect };
  Verb verb = Verb::reconnect;
  int path = 0;
  Side side = Side::client;  // The server can only disconnect.
  int error = 0;
  bool operator==(const PathControl&) const = default;
};

struct SetPolicy {
  Policy policy = Policy::round_robin;
  bool operator==(const SetPolicy&) const = default;
};

struct Io {
  // Those after `both` are RNBD's. `any` is each of its operations, at random.
  enum class Mix : std::uint8_t { write, read, both, durable_write, flush, discard, write_zeroes, any };
  static constexpr std::uint32_t least_header = 24;
  enum class Errors : std::uint8_t { none, allowed, all };
  // Which connections carry it. Without polled connections, `polled` is the same as `io`.
  enum class Via : std::uint8_t { io, admin, polled };
  int count = 1;
  std::uint32_t size = 512;
  int depth = 1;
  Mix mix = Mix::both;
  int segments = 1;
  bool zero_copy = false;
  Via via = Via::io;
  bool wait = true;
  Errors errors = Errors::none;
  // Either of these takes the place of `count`. Under the first, the step does not wait.
  enum class Until : std::uint8_t { count, wait_io };
  Until until = Until::count;
  Duration length{};
  Duration max_latency{};  // 0 for no bound.
  int client = 0;
  std::uint32_t header = least_header;
  std::optional<std::uint32_t>
      at;  // RNBD: where on the device. Otherwise each request in flight has its own place.

  [[nodiscard]] bool counted() const { return until == Until::count && length == Duration::zero(); }
  [[nodiscard]] bool in_background() const { return !wait || until == Until::wait_io; }
  bool operator==(const Io&) const = default;
};

struct WaitIo {
  bool operator==(const WaitIo&) const = default;
};

struct NetworkChange {
  enum class Verb : std::uint8_t {
    link_down,
    link_up,
    remove_route,
    add_route,
    remove_device,
    add_device,
    blackhole,
    loss,
    heal,  // Ends a black hole or loss, both ways.
  };
  Verb verb = Verb::link_down;
  int path = 0;
  Side side = Side::client;
  int percent = 0;        // loss
  bool one_way = false;   // blackhole, loss: only what leaves `side`.
  bool hardware = false;  // remove_device
  bool operator==(const NetworkChange&) const = default;
};

// Stops a scripted server too.
struct StopServer {
  bool crash = false;  // Its machine falls silent first, and stays so until a server is started.
  int server = 0;
  bool operator==(const StopServer&) const = default;
};

// Replaces a server that is running. Without settings, it has those of the last one.
struct StartServer {
  std::optional<ServerSettings> settings;
  int error = 0;
  int server = 0;
  bool operator==(const StartServer&) const = default;
};

// How the server's application behaves from now on. The default value restores it.
struct Application {
  Duration delay{};         // Before each request is served, from another thread.
  int fail_requests = 0;    // The errno that requests get.
  int refuse_sessions = 0;  // The errno that new sessions get.
  // The last two give EIO, whatever the errno. Under `throwing`, every callback that can throws.
  enum class Manner : std::uint8_t { replying, dropping, throwing };
  Manner fail_by = Manner::replying;
  bool operator==(const Application&) const = default;
};

// How RNBD's disks behave from now on. The default value restores them.
struct Disk {
  enum class Call : std::uint8_t { any, open, read, write, allocate, sync };
  Call call = Call::any;  // Which are delayed, or fail.
  Duration delay{};
  int fail = 0;
  int times = 1;  // So many fail.
  bool short_transfers = false;
  bool cold = false;       // Nothing is in the page cache.
  bool truncated = false;  // Reads find the end of the file.
  bool no_fallocate = false;
  bool operator==(const Disk&) const = default;
};

// The stack's requests for more fail, from the `nth` from now, so many times.
struct RunOut {
  enum class Resource : std::uint8_t { threads, descriptors };
  Resource of = Resource::threads;
  int nth = 1;
  int times = 1;
  bool operator==(const RunOut&) const = default;
};

// Makes each mistake of one kind that the stack promises to refuse. `state` makes none, but keeps asking both
// sides how they are, which is for racing with other steps.
struct Probe {
  enum class Kind : std::uint8_t { options, calls, messages, state };
  Kind kind = Kind::calls;
  int client = 0;
  bool operator==(const Probe&) const = default;
};

// As a client, it talks to the server in a session of its own and leaves. As a server, it takes the server's
// place until stop_server, start_server or converge. Mutations of the other side's messages do nothing.
struct ScriptedPeer {
  enum class Outcome : std::uint8_t { any, served, rejected, dropped, ignored };
  Side role = Side::client;
  int path = 0;  // client
  std::vector<Mutation> mutations;
  Outcome outcome = Outcome::any;  // client: how the server is expected to treat it.
  int server = 0;
  int rounds = 1;  // client: of a write and a read.
  bool operator==(const ScriptedPeer&) const = default;
};

inline constexpr std::string_view peer_outcome_names[] = {"any", "served", "rejected", "dropped", "ignored"};

struct Sleep {
  Duration duration{};
  bool operator==(const Sleep&) const = default;
};

struct Inject {
  faults::Fault fault;
  bool operator==(const Inject&) const = default;
};

// A count, or a range of them.
struct Count {
  std::uint64_t least = 0;
  std::uint64_t most = UINT64_MAX;
  bool operator==(const Count&) const = default;
};

// All that is given must hold at one moment, at the latest after `within`.
struct Expect {
  enum class State : std::uint8_t { connected, disconnected };
  enum class Counter : std::uint8_t {
    reads,
    writes,
    inflight,
    failovers,
    reconnects,
    failed_reconnects,
    // Link events, of the whole side since the run began.
    link_ups,
    link_downs,
  };
  static constexpr std::size_t counter_kinds = 8;
  Side side = Side::client;
  int path = -1;  // -1: the state of every path, and counters summed over them.
  std::optional<State> state;
  std::vector<std::pair<Counter, Count>> counters;
  int last_error = 0;  // The errno that last took the path down, or failed its connect.
  Duration within{};
  bool operator==(const Expect&) const = default;
};

// Disarms the faults and heals everything. The session must then come back and carry IO, lenient or not.
// It waits for IO in the background. Inside `parallel` it heals but demands nothing.
struct Converge {
  bool operator==(const Converge&) const = default;
};

// Where something was read from. It is no part of the value, so any two are equal.
template <typename Where>
struct Origin {
  Where where{};
  bool operator==(const Origin& /*other*/) const { return true; }
};

struct Step;
using Steps = std::vector<Step>;

struct Parallel {
  std::vector<Steps> branches;
  bool operator==(const Parallel&) const;
};

struct Repeat {
  int times = 1;
  Steps steps;
  bool operator==(const Repeat&) const;
};

struct Step {
  std::variant<Open, Close, PathControl, SetPolicy, Io, WaitIo, NetworkChange, StopServer, StartServer,
               Application, ScriptedPeer, Sleep, Inject, Expect, Converge, Parallel, Repeat, Disk, Probe,
               RunOut>
      action;
  Origin<int> line;  // 0 if it was not read from a file.
  bool operator==(const Step&) const;
};

struct Skip {
  std::string where;  // A backend, or one profile of the simulator: "rxe", "sim", "sim-siw".
  std::string reason;
  bool operator==(const Skip&) const = default;
};

struct Scenario {
  std::string name;
  std::string description;
  std::optional<std::uint64_t> seed;
  std::string profile;  // Of the simulator; empty leaves it to the command line.
  // Step outcomes and faults that never fire are not findings.
  bool lenient = false;
  std::vector<Skip> skip;
  ServerSettings server;
  ClientSettings client;
  Service service = Service::rtrs;
  int clients = 1;  // Each has the settings of `client`, and paths of its own. Their numbers go on counting.
  int servers = 1;
  std::vector<faults::Fault> faults;
  Steps steps;  // The servers are started before the first.
  std::optional<run::Recording> replay;
  Origin<std::string> file;

  [[nodiscard]] int all_paths() const { return clients * client.paths; }
  bool operator==(const Scenario&) const = default;
};

NetworkShape network_shape(const Scenario& scenario);
// The servers at which this client may open a session, of which the first is where `converge` would.
std::vector<int> servers_of(const Scenario& scenario, int client);
bool uses_kernel(const Scenario& scenario);

// Why this backend cannot run it, from its `skip` key or from what it uses. `profile` counts only in the
// simulator.
std::optional<std::string> why_skipped(const Scenario& scenario, Backend backend, std::string_view profile);

// Calls `visit` on each step, and then on those nested in it.
template <typename Visit>
void for_each_step(const Steps& steps, Visit&& visit) {
  for (const Step& step : steps) {
    visit(step);
    if (const auto* repeat = std::get_if<Repeat>(&step.action)) for_each_step(repeat->steps, visit);
    if (const auto* parallel = std::get_if<Parallel>(&step.action)) {
      for (const Steps& branch : parallel->branches) for_each_step(branch, visit);
    }
  }
}

std::string_view name(const Step& step);  // Its key in a file: "remove_path".
// One step of each name, with nothing else set.
Steps step_kinds();
std::string_view name(Expect::Counter counter);
std::string to_string(Count count);  // "2", "2..", "2..4"

}  // namespace verbstorm::scenario
