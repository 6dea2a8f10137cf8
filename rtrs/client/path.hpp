#pragma once

#include <memory>
#include <optional>

#include "rtrs/client/link.hpp"
#include "rtrs/client/regions.hpp"
#include "rtrs/transport/heartbeat.hpp"
#include "rtrs/transport/path_state.hpp"

namespace rtrs::client {

class Session;

struct PathStatistics {
  transport::TrafficCounters traffic;
  rt::Atomic<std::uint64_t> inflight;
  rt::Counter zero_copy;
  rt::Counter failovers;
  rt::Counter reconnects;
  rt::Counter failed_reconnects;
};

// One address pair. Any thread may change its state; the path's own thread then does what the state calls
// for: connect, send heartbeats, tear down, wait to reconnect.
class Path {
 public:
  Path(Session& session, PathId id, const PathAddress& address, bool may_create_session);

  Result<> start();
  // The outcome of the first attempt. After a failure the path retires by itself.
  Result<> await_open();
  void disconnect();
  Result<> reconnect();
  // Starts closing it for good; join() waits for that.
  void retire();
  void join();

  void fail(Error error);     // Recovery follows.
  void abandon(Error error);  // It closes, and stays closed until told to reconnect.
  void stop_retrying();
  void wake();

  // These need the request's lock, and transmit() a path that was seen connected under it.
  [[nodiscard]] bool can_carry(const Request& request) const;
  void transmit(Request& request, bool failover);
  void detach(Request& request);
  // Needs the lane's lock.
  std::size_t poll(unsigned index);

  // For the link, on the path's thread. A wait fails as soon as the attempt does.
  Result<> await(rt::Time deadline, const char* what, const std::function<bool()>& done);
  Result<std::size_t> await_info(rt::Time deadline);
  void reached_server(const Connection& service);

  // For whoever polls a connection.
  void take_info(std::size_t length);
  void take_response(Connection& connection, const transport::Message& message);

  [[nodiscard]] Session& session() const { return session_; }
  [[nodiscard]] PathId id() const { return id_; }
  [[nodiscard]] const PathAddress& address() const { return address_; }
  [[nodiscard]] rt::Label label() const { return label_; }
  [[nodiscard]] bool is(PathState state) const { return state_.is(state); }
  [[nodiscard]] std::uint64_t inflight() const { return statistics_.inflight.load(); }
  transport::Heartbeat& heartbeat() { return heartbeat_; }
  Regions& regions() { return regions_; }
  ClientPathInfo info();
  void reset_statistics();

 private:
  void run();
  void attempt();
  void end_attempt();
  void keep_alive();
  void recover();
  void finish_closing();
  void rest();
  void tear_down(bool orderly);
  bool change(PathState to);  // Needs the lock.

  Session& session_;
  const PathId id_;
  const PathAddress address_;
  const rt::Label label_;
  transport::StateMachine state_{rt::Side::client};
  PathStatistics statistics_;
  transport::Heartbeat heartbeat_;
  Regions regions_;

  // The path's thread alone changes these.
  wire::ConnectionRequest request_;
  std::unique_ptr<Link> link_;
  bool live_ = false;  // Counted among the session's connected paths.

  rt::Mutex mutex_;  // Guards the rest, and changes of state.
  rt::Condition changed_;
  Error last_error_;
  std::string device_name_;
  unsigned device_port_ = 0;
  std::optional<std::size_t> info_length_;
  std::uint64_t attempts_ = 0;
  std::uint64_t last_failed_attempt_ = 0;
  bool opened_ = false;  // It has been connected at least once.
  std::uint64_t successes_ = 0;
  std::uint64_t closes_ = 0;
  int retries_ = 0;     // Since the last success.
  bool hurry_ = false;  // Somebody waits for the next attempt.
  bool hopeless_ = false;
  bool retiring_ = false;

  rt::Mutex joining_;
  rt::Thread thread_;
};

wire::Uuid random_uuid();

}  // namespace rtrs::client
