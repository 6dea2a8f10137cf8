#include "rtrs/server/registry.hpp"

#include <algorithm>

namespace rtrs::server {
namespace {

bool on_its_way_out(const Path* path) {
  const PathState state = path->state();
  return state == PathState::closing || state == PathState::closed;
}

// What a connection's QP and CQ take, reckoned from rxe's: their sizes follow the depth up to the device's
// limit. However small max_memory is, there is room for a few.
std::size_t affordable_connections(const ServerOptions& options) {
  const std::size_t each = (32 << 10) + std::min<std::size_t>(options.queue_depth, 4096) * (2 << 10);
  return std::max<std::size_t>(options.max_memory / 2, 32 << 20) / each;
}

}  // namespace

int Session::announce(const ServerOptions& options) {
  int refusal = 0;
  try {
    if (options.on_connect) refusal = std::abs(options.on_connect(shared));
  } catch (const std::exception&) {
    refusal = EIO;
  }
  if (refusal != 0) shared.context.reset();
  return refusal;
}

void Session::withdraw(const ServerOptions& options) {
  try {
    if (options.on_disconnect) options.on_disconnect(shared);
  } catch (const std::exception&) {
    rt::note(rt::Note::What::handler_threw);
  }
  shared.context.reset();
}

Result<std::shared_ptr<Path>> Registry::admit(const wire::ConnectionRequest& request, const rdma_cm_id& id) {
  const rt::Lock lock(mutex_);
  if (closed_) return failure(ECONNRESET, "the server is closing");
  const auto known = sessions_.find(request.session);
  if (known == sessions_.end()) {
    if (!request.first) return failure(ENXIO, "the session is unknown");
    if (sessions_.size() >= options_.max_sessions) return failure(ENOSPC, "the server has max_sessions");
    return create_path(std::make_shared<Session>(request.session, options_.queue_depth), request, id);
  }
  const std::vector<Path*>& siblings = known->second->paths;
  const PathAddress address = address_of(id);
  bool duplicate = false;
  for (const Path* path : siblings) {
    // A closing path blocks nobody here. Its successor waits for it in the handshake.
    if (on_its_way_out(path)) continue;
    if (path->uuid() == request.path) return paths_.at(path->id()).path;
    duplicate = duplicate || path->address() == address;
  }
  if (siblings.size() >= wire::max_paths) return failure(ECONNRESET, "the session has 128 paths");
  if (duplicate) return failure(EEXIST, "the session already has a path between these addresses");
  return create_path(known->second, request, id);
}

Result<std::shared_ptr<Path>> Registry::create_path(const std::shared_ptr<Session>& session,
                                                    const wire::ConnectionRequest& request,
                                                    const rdma_cm_id& id) {
  if (paths_.size() >= options_.max_memory / path_memory())
    return failure(ENOMEM, "the server has max_memory");
  auto path = std::make_shared<Path>(*this, session, next_path_++, request, id);
  RTRS_TRY(path->start());
  sessions_.emplace(session->uuid, session);
  session->paths.push_back(path.get());
  paths_.emplace(path->id(), Entry{path});
  return path;
}

Result<> Registry::count_connection(const Path& path) {
  const rt::Lock lock(mutex_);
  if (connections_ >= options_.max_connections) return failure(ENOSPC, "the server has max_connections");
  if (connections_ >= affordable_connections(options_))
    return failure(ENOMEM, "the server has as many connections as max_memory allows");
  ++connections_;
  ++paths_.at(path.id()).connections;
  return {};
}

void Registry::refuse(rdma_cm_id& id, Error why) const {
  reject(id, why.code);
  report_refusal(address_of(id), why);
}

void Registry::report_refusal(const PathAddress& address, Error why) const {
  try {
    if (options_.on_refusal) options_.on_refusal(address, why);
  } catch (const std::exception&) {
    rt::note(rt::Note::What::handler_threw);
  }
}

void Registry::remove(Path& path) {
  const rt::Lock lock(mutex_);
  Entry entry = std::move(paths_.extract(path.id()).mapped());
  connections_ -= entry.connections;
  Session& session = path.session();
  std::erase(session.paths, &path);
  if (session.paths.empty()) sessions_.erase(session.uuid);
  finished_.push_back(std::move(entry.path));
  changed_.notify_all();
  if (!closed_) cm_.wake();
}

void Registry::reap() {
  rt::Lock lock(mutex_);
  const auto finished = std::exchange(finished_, {});
  lock.unlock();
  for (const auto& path : finished) path->join();
}

void Registry::close() {
  rt::Lock lock(mutex_);
  closed_ = true;
  for (const auto& [id, entry] : paths_) entry.path->fail({ESHUTDOWN, "the server is closing"});
  changed_.wait(lock, [&] { return paths_.empty(); });
}

// A request that is still being served on a closing path may be one that its client has given up. No new path
// opens until it has finished, so that it cannot land on top of what the client writes next.
void Registry::await_closing_siblings(const Path& path) {
  rt::Lock lock(mutex_);
  changed_.wait(lock, [&] {
    return on_its_way_out(&path) || std::ranges::none_of(path.session().paths, on_its_way_out);
  });
}

// A client that closes and opens again can be here before its old session has finished closing.
Result<> Registry::claim_name(const Path& path, const std::string& name) {
  rt::Lock lock(mutex_);
  changed_.wait_until(lock, rt::deadline_after(options_.name_timeout),
                      [&] { return !names_.contains(name) || on_its_way_out(&path); });
  if (!names_.insert(name).second) return failure(EPERM, "another session has this name");
  path.session().shared.name = name;
  return {};
}

void Registry::release_name(const Session& session) {
  const rt::Lock lock(mutex_);
  names_.erase(session.shared.name);
  changed_.notify_all();
}

void Registry::wake() {
  const rt::Lock lock(mutex_);
  changed_.notify_all();
}

Result<> Registry::disconnect(PathId id) {
  const rt::Lock lock(mutex_);
  const auto found = paths_.find(id);
  if (found == paths_.end()) return failure(ENOENT, "no such path");
  found->second.path->fail({ECONNABORTED, "the application disconnected it"});
  return {};
}

std::vector<ServerPathInfo> Registry::paths() {
  const rt::Lock lock(mutex_);
  std::vector<ServerPathInfo> infos;
  infos.reserve(paths_.size());
  for (const auto& [id, entry] : paths_) infos.push_back(entry.path->info());
  return infos;
}

ServerUsage Registry::usage() {
  const rt::Lock lock(mutex_);
  return {.sessions = sessions_.size(), .connections = connections_, .memory = paths_.size() * path_memory()};
}

void Registry::reset_statistics() {
  const rt::Lock lock(mutex_);
  for (const auto& [id, entry] : paths_) entry.path->reset_statistics();
}

}  // namespace rtrs::server
