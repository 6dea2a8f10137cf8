#pragma once

#include <map>
#include <memory>
#include <set>

#include "rtrs/server/path.hpp"

namespace rtrs::server {

// What a client's paths share.
struct Session {
  Session(const wire::Uuid& identity, std::size_t queue_depth)
      : uuid(identity), shared{.queue_depth = queue_depth}, order(queue_depth) {}

  // These two need link_mutex. announce() returns 0, or the errno that the application refused with.
  int announce(const ServerOptions& options);
  void withdraw(const ServerOptions& options);

  const wire::Uuid uuid;
  ServerSession shared;  // Its name changes under the registry's lock.
  transport::DevicePool devices;
  ChunkOrder order;
  Fence::Group gates;
  std::vector<Path*> paths;  // Under the registry's lock.

  rt::Mutex link_mutex;  // Keeps the application's callbacks in order.
  std::size_t live_paths = 0;
};

// A server's sessions and paths, their names, and what they count against the limits. No request comes here.
class Registry {
 public:
  Registry(const ServerOptions& options, transport::CmThread& cm) : options_(options), cm_(cm) {}

  // Finds or starts the path that a connection request belongs to.
  Result<std::shared_ptr<Path>> admit(const wire::ConnectionRequest& request, const rdma_cm_id& id);
  Result<> count_connection(const Path& path);
  // Rejects the connection, and tells the application.
  void refuse(rdma_cm_id& id, Error why) const;
  void report_refusal(const PathAddress& address, Error why) const;
  // The last thing that a path's thread does. reap() then joins it.
  void remove(Path& path);
  void reap();
  // Refuses new paths, and waits for all others to close.
  void close();

  // The two waits end early if the path starts closing and wake() is called.
  void await_closing_siblings(const Path& path);
  Result<> claim_name(const Path& path, const std::string& name);
  void release_name(const Session& session);
  void wake();

  Result<> disconnect(PathId id);
  std::vector<ServerPathInfo> paths();
  ServerUsage usage();
  void reset_statistics();

  [[nodiscard]] const ServerOptions& options() const { return options_; }
  transport::CmThread& cm() { return cm_; }
  Fence& fence() { return fence_; }

 private:
  struct Entry {
    std::shared_ptr<Path> path;
    std::size_t connections = 0;
  };

  Result<std::shared_ptr<Path>> create_path(const std::shared_ptr<Session>& session,
                                            const wire::ConnectionRequest& request, const rdma_cm_id& id);
  [[nodiscard]] std::size_t path_memory() const { return options_.queue_depth * options_.chunk_size; }

  const ServerOptions& options_;
  transport::CmThread& cm_;
  Fence fence_;
  rt::Mutex mutex_;
  rt::Condition changed_;
  std::map<wire::Uuid, std::shared_ptr<Session>> sessions_;
  std::map<PathId, Entry> paths_;
  std::set<std::string> names_;
  std::vector<std::shared_ptr<Path>> finished_;
  std::size_t connections_ = 0;
  PathId next_path_ = 0;
  bool closed_ = false;
};

}  // namespace rtrs::server
