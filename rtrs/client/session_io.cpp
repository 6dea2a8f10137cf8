// A session's requests: permits, submission, the choice of path, completion and failover.

#include <algorithm>

#include "rtrs/client/session.hpp"

namespace rtrs::client {
namespace {

bool lies_in(wire::Bytes part, wire::Bytes whole) {
  const auto offset =
      reinterpret_cast<std::uintptr_t>(part.data()) - reinterpret_cast<std::uintptr_t>(whole.data());
  return offset <= whole.size() && part.size() <= whole.size() - offset;
}

bool is_service(Lane lane) {
  return lane.kind == Lane::Kind::service;
}

}  // namespace

Result<std::uint32_t> Session::get_permit(Lane lane, bool wait) {
  if (lane.kind == Lane::Kind::polled && lane.index >= polled_lanes_.size()) {
    return failure(EINVAL, "no such polled connection");
  }
  const auto id = permits_.get(is_service(lane), wait);
  RTRS_TRY(id);
  Request& request = requests_[*id];
  const rt::Lock lock(request.mutex);
  request.held = true;
  request.lane = lane;
  return id;
}

void Session::put_permit(std::uint32_t id) {
  Request& request = requests_[id];
  const rt::Lock lock(request.mutex);
  request.held = false;
  if (!request.busy) permits_.put(id, is_service(request.lane));
}

template <typename Byte>
Result<> Session::submit(std::uint32_t id, wire::Bytes header, std::span<const BasicSegment<Byte>> data,
                         Completion&& done) {
  if (!done) return failure(EINVAL, "a request needs a completion callback");
  if (data.size() > max_segments) return failure(EMSGSIZE, "the request has too many segments");
  if (header.size() > max_header_size_.load()) return failure(EMSGSIZE, "the request's header is too long");
  Request& request = requests_[id];
  const rt::Lock lock(request.mutex);
  if (request.busy) return failure(EBUSY, "the permit already has a request in flight");

  const std::size_t max_io_size = max_io_size_.load();
  request.direction = std::is_const_v<Byte> ? Direction::write : Direction::read;
  request.header_size = header.size();
  request.data_size = 0;
  request.pieces.clear();
  for (const auto& [bytes, memory] : data) {
    if (bytes.empty()) continue;
    if (bytes.size() > max_io_size - request.data_size)
      return failure(EMSGSIZE, "the request's data is too long");
    if (memory != nullptr && (memory->session_.get() != this || !lies_in(bytes, memory->bytes_))) {
      return failure(EINVAL, "a segment does not lie in the memory that it names");
    }
    request.data_size += bytes.size();
    request.pieces.push_back(
        {{const_cast<std::byte*>(bytes.data()), bytes.size()},
         memory != nullptr ? Registration{memory->id_, memory->bytes_} : Registration{}});
  }
  std::ranges::copy(header, request.staging.subspan(request.data_size).begin());

  Path* path = choose_path(request);
  if (path == nullptr) return failure(ECONNABORTED, "no path is connected");
  request.busy = true;
  request.done = std::move(done);
  path->transmit(request, false);
  return {};
}

template Result<> Session::submit(std::uint32_t, wire::Bytes, std::span<const WriteSegment>, Completion&&);
template Result<> Session::submit(std::uint32_t, wire::Bytes, std::span<const ReadSegment>, Completion&&);

// A scan is not atomic: it can pass one path just before that comes up, and reach another just after that
// went down. So only a scan during which no path came up shows that there is none.
Path* Session::choose_path(const Request& request) {
  Path* path = scan_paths(request);
  for (std::optional<std::uint64_t> before; path == nullptr;) {
    const std::uint64_t arrivals = arrivals_.load();
    if (std::exchange(before, arrivals) == arrivals) break;
    path = scan_paths(request);
  }
  return path;
}

// If a path is connected and cannot carry the request, it leads to another server than the request went to.
Path* Session::choose_path_or_give_up(const Request& request) {
  if (Path* path = choose_path(request)) return path;
  const rt::Lock lock(epoch_mutex_);
  if (Path* path = scan_paths(request)) return path;
  gave_up_ |=
      std::ranges::none_of(*listed_.load(), [](Path* path) { return path->is(PathState::connected); });
  return nullptr;
}

Path* Session::scan_paths(const Request& request) {
  const PathList& paths = *listed_.load();
  if (paths.size() == 1) return paths.front()->can_carry(request) ? paths.front() : nullptr;
  const Policy policy = policy_.load();
  if (policy == Policy::round_robin) {
    const std::size_t turn = turn_.load();
    for (std::size_t i = turn; i < turn + paths.size(); ++i) {
      if (!paths[i % paths.size()]->can_carry(request)) continue;
      turn_.store((i + 1) % paths.size());
      return paths[i % paths.size()];
    }
    return nullptr;
  }
  Path* best = nullptr;
  std::uint64_t lowest = 0;
  for (Path* path : paths) {
    const std::uint64_t cost = policy == Policy::min_inflight
                                   ? path->inflight()
                                   : static_cast<std::uint64_t>(path->heartbeat().latency().count());
    if ((best == nullptr || cost < lowest) && path->can_carry(request)) {
      best = path;
      lowest = cost;
    }
  }
  return best;
}

void Session::complete(Request& request, rt::Lock lock, int error) {
  if (error == 0 && request.direction == Direction::read && !request.zero_copy) {
    auto in = request.staging.begin();
    for (const Piece& piece : request.pieces) {
      in = std::ranges::copy_n(in, std::ssize(piece.bytes), piece.bytes.begin()).in;
    }
  }
  const Completion done = std::exchange(request.done, nullptr);
  request.busy = false;
  if (!request.held) permits_.put(request.id, is_service(request.lane));
  lock.unlock();
  done(error);
}

Result<std::size_t> Session::poll(unsigned index) {
  if (index >= polled_lanes_.size()) return failure(EINVAL, "no such polled connection");
  const rt::Lock lock(polled_lanes_[index]);
  std::size_t count = 0;
  for (Path* path : *listed_.load()) count += path->poll(index);
  return count;
}

void Session::wait_out_pollers() {
  for (rt::Mutex& lane : polled_lanes_) lane.wait_out();
}

std::vector<Request*> Session::reclaim(Path& path) {
  std::vector<Request*> stranded;
  for (Request& request : requests_) {
    const rt::Lock lock(request.mutex);
    if (request.connection == nullptr || &request.connection->path() != &path) continue;
    path.detach(request);
    stranded.push_back(&request);
  }
  return stranded;
}

void Session::fail_over(std::span<Request* const> requests) {
  for (Request* request : requests) {
    rt::Lock lock(request->mutex);
    if (Path* path = choose_path_or_give_up(*request)) {
      path->transmit(*request, true);
    } else {
      complete(*request, std::move(lock), ECONNABORTED);
    }
  }
}

}  // namespace rtrs::client
