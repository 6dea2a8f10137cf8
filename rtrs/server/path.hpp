#pragma once

#include <memory>
#include <vector>

#include "rtrs/server/chunks.hpp"
#include "rtrs/server/connection.hpp"
#include "rtrs/server/fence.hpp"
#include "rtrs/server/operation.hpp"
#include "rtrs/transport/heartbeat.hpp"
#include "rtrs/transport/path_state.hpp"
#include "rtrs/transport/poller.hpp"

namespace rtrs::server {

class Registry;
struct Session;

inline constexpr std::uint32_t max_header_size = 4096;

struct PathStatistics {
  transport::TrafficCounters traffic;
  rt::Atomic<std::uint64_t> inflight;
};

// One path of a client, from its first connection request until it has closed. The CM thread adds its
// connections, its poller takes the handshake and the requests, and its own thread keeps time and closes it.
class Path {
 public:
  Path(Registry& registry, std::shared_ptr<Session> session, PathId id,
       const wire::ConnectionRequest& request, const rdma_cm_id& first);

  Result<> start();
  void join() { thread_.join(); }
  // Accepts or rejects. A request that does not belong here leaves the path alone.
  void add_connection(transport::Handle<rdma_cm_id> id, const wire::ConnectionRequest& request);
  // Starts closing it.
  void fail(Error error);

  // For the poller.
  void take_info(std::size_t length);
  void take_request(Connection& connection, std::uint32_t immediate);
  void take_heartbeat();
  void take_heartbeat_answer();

  void reply(Operation& operation, int error);
  // Hands the path's thread an operation that had to wait its turn.
  void resume(Operation& operation);

  [[nodiscard]] PathId id() const { return id_; }
  [[nodiscard]] const wire::Uuid& uuid() const { return first_request_.path; }
  [[nodiscard]] const PathAddress& address() const { return address_; }
  [[nodiscard]] Session& session() const { return *session_; }
  [[nodiscard]] PathState state() const { return state_.get(); }
  transport::Heartbeat& heartbeat() { return heartbeat_; }
  // These two need the registry's lock.
  [[nodiscard]] ServerPathInfo info() const;
  void reset_statistics() { statistics_.traffic.reset(); }

 private:
  Result<> create_resources(ibv_context* context);
  Result<> build(Connection& connection, bool service);
  Result<> handshake(std::size_t length);
  Result<> start_receiving();
  Result<> go_live(const std::string& name);

  Result<> admit(Connection& connection, std::uint32_t immediate);
  void enter(Operation& operation);
  void serve(Operation& operation);
  Result<> respond(Operation& operation, int error);

  void run();
  void keep_alive();
  void wake_for_gate();
  void attend_gate();
  void serve_resumed(rt::Lock& lock);
  void tear_down();
  void go_down();

  Registry& registry_;
  const ServerOptions& options_;
  const std::shared_ptr<Session> session_;
  const PathId id_;
  const wire::ConnectionRequest first_request_;
  const PathAddress address_;
  const rt::Label label_;
  const std::string device_name_;
  const unsigned device_port_;
  transport::StateMachine state_{rt::Side::server};
  PathStatistics statistics_;
  transport::Heartbeat heartbeat_;
  Fence::Gate gate_;

  rt::Mutex building_;  // Guards this group while the path is connecting.
  std::vector<std::unique_ptr<Connection>> connections_;
  transport::DeviceReference device_;
  transport::Handle<ibv_comp_channel> channel_;
  // Unlike in the kernel, each path has its own, so that nothing which arrives on one can change a request
  // that is being served from another.
  transport::Handle<std::byte> memory_;
  Chunks chunks_;
  transport::MessageBuffer info_;
  transport::MessageBuffer inboxes_;
  std::vector<Operation> operations_;
  transport::Poller poller_;
  bool live_ = false;  // Counted among the session's connected paths.

  rt::Mutex mutex_;  // Guards the rest, and changes of state.
  rt::Condition changed_;
  Error error_;
  bool announced_ = false;
  bool gate_calls_ = false;
  rt::Atomic<std::size_t> unfinished_;  // Operations that still use the path. Lowered under the lock.
  std::vector<Operation*> resumed_;

  rt::Thread thread_;
};

PathAddress address_of(const rdma_cm_id& id);
rt::Label label_of(const PathAddress& address);

}  // namespace rtrs::server
