// A session's life and its list of paths. Its requests are in session_io.cpp.

#include "rtrs/client/session.hpp"

#include <algorithm>
#include <limits>

namespace rtrs::client {

Session::Session(ClientOptions options)
    : options_(std::move(options)),
      uuid_(random_uuid()),
      policy_(options_.policy),
      max_reconnect_attempts_(options_.max_reconnect_attempts),
      polled_lanes_(options_.polled_connections),
      max_io_size_(std::numeric_limits<std::size_t>::max()),
      max_header_size_(std::numeric_limits<std::uint16_t>::max()) {}

Result<> Session::open() {
  RTRS_TRY(cm_.open());
  RTRS_TRY(cm_.start(
      [](const transport::CmEvent& event) { static_cast<Connection*>(event.id->context)->handle(event); }));
  for (const PathAddress& address : options_.paths) RTRS_TRY(add_path(address));
  const rt::Lock lock(link_mutex_);
  opened_ = true;
  // A path that failed while the later ones connected may have been the last.
  if (live_paths_ == 0 && options_.on_link) options_.on_link(LinkEvent::disconnected);
  return {};
}

// The paths stay listed until the session goes: a closing path looks at its siblings, and so may a caller.
void Session::close() {
  const rt::Lock closing(closing_);
  rt::Lock lock(mutex_);
  if (std::exchange(closed_, true)) return;
  const auto paths = paths_;
  lock.unlock();
  permits_.close();
  for (const auto& path : paths) path->retire();
  for (const auto& path : paths) path->join();
  cm_.stop();
  cm_.close();
}

Result<PathId> Session::add_path(const PathAddress& address) {
  if (address.destination.empty()) return failure(EINVAL, "a path needs a destination");
  std::shared_ptr<Path> path;
  {
    const rt::Lock lock(mutex_);
    if (closed_) return failure(ECONNABORTED, "the client is closed");
    if (paths_.size() >= wire::max_paths) return failure(ENOSPC, "a session has at most 128 paths");
    if (std::ranges::find(paths_, address, &Path::address) != paths_.end()) {
      return failure(EEXIST, "the session already has this path");
    }
    // With no path connected the server may have dropped the session, and this one has to bring it back.
    const bool alone =
        std::ranges::none_of(paths_, [](const auto& each) { return each->is(PathState::connected); });
    path = std::make_shared<Path>(*this, next_path_++, address, alone);
    RTRS_TRY(path->start());
    paths_.push_back(path);
    publish();
  }
  if (const auto opened = path->await_open(); !opened) {
    path->join();
    unlink(*path);
    return tl::unexpected(opened.error());
  }
  return path->id();
}

Result<> Session::remove_path(PathId id) {
  const auto path = find_path(id);
  if (!path) return tl::unexpected(path.error());
  (*path)->retire();
  (*path)->join();
  unlink(**path);
  return {};
}

// On return no other thread can reach the path through the list.
void Session::unlink(const Path& path) {
  std::vector<std::unique_ptr<const PathList>> stale;
  {
    const rt::Lock lock(mutex_);
    std::erase_if(paths_, [&](const auto& each) { return each.get() == &path; });
    stale.swap(lists_);
    publish();
  }
  wait_out_pollers();
  for (Request& request : requests_) request.mutex.wait_out();
}

void Session::publish() {
  auto list = std::make_unique<PathList>();
  for (const auto& path : paths_) list->push_back(path.get());
  listed_.store(list.get());
  lists_.push_back(std::move(list));
}

Result<std::shared_ptr<Path>> Session::find_path(PathId id) {
  const rt::Lock lock(mutex_);
  if (closed_) return failure(ECONNABORTED, "the client is closed");
  const auto found = std::ranges::find(paths_, id, &Path::id);
  if (found == paths_.end()) return failure(ENOENT, "no such path");
  return *found;
}

std::vector<std::shared_ptr<Path>> Session::paths() {
  const rt::Lock lock(mutex_);
  return paths_;
}

bool Session::fits(const wire::ConnectionResponse& response) const {
  return queue_depth_ == 0 || response.queue_depth == queue_depth_;
}

Result<> Session::adopt(const wire::ConnectionResponse& response) {
  const rt::Lock lock(mutex_);
  if (queue_depth_ != 0) return {};

  lower_limits(response);
  const std::size_t stride = response.chunk_size();
  RTRS_TRY(transport::allocate(staging_, stride * response.queue_depth));
  staging_size_ = stride * response.queue_depth;
  queue_depth_ = response.queue_depth;
  requests_ = std::vector<Request>(queue_depth_);
  for (std::uint32_t id = 0; id < queue_depth_; ++id) {
    requests_[id].id = id;
    requests_[id].staging = staging().subspan(id * stride, stride);
  }
  permits_.open(queue_depth_, options_.service_depth);
  return {};
}

void Session::lower_limits(const wire::ConnectionResponse& response) {
  const std::size_t header_room = response.max_header_size - wire::max_request_header_size;
  max_io_size_.store(std::min<std::size_t>(max_io_size_.load(), response.max_io_size));
  max_header_size_.store(std::min(max_header_size_.load(), header_room));
}

bool Session::arrive(const wire::ConnectionResponse& response,
                     const std::function<bool(std::uint16_t)>& connect) {
  const rt::Lock lock(epoch_mutex_);
  if (std::exchange(gave_up_, false)) ++epoch_;
  if (!connect(epoch_)) return false;
  arrivals_.fetch_add(1);
  lower_limits(response);
  return true;
}

SessionLimits Session::limits() const {
  return {.queue_depth = queue_depth_,
          .max_io_size = max_io_size_.load(),
          .max_header_size = max_header_size_.load(),
          .max_segments = max_segments};
}

void Session::path_up() {
  const rt::Lock lock(link_mutex_);
  if (live_paths_++ == 0 && opened_ && options_.on_link) options_.on_link(LinkEvent::reconnected);
}

void Session::path_down() {
  const rt::Lock lock(link_mutex_);
  if (--live_paths_ == 0 && opened_ && options_.on_link) options_.on_link(LinkEvent::disconnected);
}

Result<std::uint32_t> Session::register_memory(std::span<std::byte> bytes) {
  if (bytes.empty()) return failure(EINVAL, "the memory to register is empty");
  const Registration memory{last_memory_.fetch_add(1) + 1, bytes};
  for (const auto& path : paths()) {
    const rt::LabelScope label(path->label());
    if (const auto region = path->regions().find(memory); !region) {
      forget_memory(memory.id);
      return tl::unexpected(region.error());
    }
  }
  return memory.id;
}

void Session::forget_memory(std::uint32_t id) {
  for (const auto& path : paths()) {
    const rt::LabelScope label(path->label());
    path->regions().forget(id);
  }
}

}  // namespace rtrs::client
