#include "sim/targets/rtrs/player/application.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/core/failure.hpp"

namespace verbstorm::scenario {

namespace {

struct Told : std::exception {};

}  // namespace

namespace rt = rtrs::rt;

DiskApplication::~DiskApplication() {
  if (!thread_.running()) return;
  const rt::Lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

void DiskApplication::attach(int server, rtrs::ServerOptions& options) {
  options.on_connect = [this, server](rtrs::ServerSession& session) { return connect(server, session); };
  options.on_request = [this](rtrs::Request request) { take(std::move(request)); };
  options.on_refusal = [this](const rtrs::PathAddress& /*address*/, rtrs::Error /*why*/) { throw_if_told(); };
  options.on_disconnect = [this](rtrs::ServerSession& session) {
    {
      const std::lock_guard guard(referee_);
      referee_.links.server_event(&session, false);
      referee_.stir();
    }
    throw_if_told();
  };
  const std::lock_guard guard(referee_);
  chunk_sizes_[server] = options.chunk_size;
}

void DiskApplication::throw_if_told() {
  const std::lock_guard guard(referee_);
  if (behaviour_.fail_by == Application::Manner::throwing) throw Told();
}

void DiskApplication::behave(const Application& behaviour) {
  const rt::Lock lock(mutex_);
  hurry_ = behaviour.delay == Duration{};
  if (!hurry_ && !thread_.running()) {
    const rt::LabelScope label({rt::Side::server});
    thread_ = rt::Thread("application", [this] { work_off(); });
    if (!thread_.running()) throw RigBroke("cannot start the application's thread");
  }
  changed_.notify_all();
  const std::lock_guard guard(referee_);
  behaviour_ = behaviour;
}

int DiskApplication::connect(int server, rtrs::ServerSession& session) {
  const bool kept = std::exchange(session.context, std::make_shared<int>()) != nullptr;
  const std::lock_guard guard(referee_);
  if (kept)
    referee_.report_locked("wrong-link-event", "a session connected with the context that it had before");
  if (behaviour_.refuse_sessions != 0 && behaviour_.fail_by == Application::Manner::throwing) throw Told();
  if (behaviour_.refuse_sessions != 0) return behaviour_.refuse_sessions;
  referee_.links.server_event(&session, true, server, session.name);
  referee_.stir();
  return 0;
}

void DiskApplication::take(rtrs::Request request) {
  std::unique_lock guard(referee_);
  const Duration delay = behaviour_.delay;
  if (delay != Duration{}) ++referee_.excuses.held_requests;
  guard.unlock();
  if (delay == Duration{}) {
    serve(std::move(request), true);
    return;
  }
  const rt::Lock lock(mutex_);
  waiting_.emplace(rt::now() + delay, std::move(request));
  changed_.notify_all();
}

void DiskApplication::work_off() {
  rt::Lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const Time due = waiting_.begin()->first;
    if (changed_.wait_until(lock, due, [&] { return hurry_ || waiting_.begin()->first < due; }) && !hurry_)
      continue;
    rtrs::Request request = std::move(waiting_.extract(waiting_.begin()).mapped());
    lock.unlock();
    serve(std::move(request), false);
    {
      const std::lock_guard guard(referee_);
      --referee_.excuses.held_requests;
      referee_.excuses.last_held = referee_.clocks().net;
    }
    lock.lock();
  }
}

void DiskApplication::serve(rtrs::Request request, bool may_throw) {
  const rtrs::ServerSession& session = request.session();
  std::unique_lock guard(referee_);
  referee_.links.server_request(&session);
  const Application::Manner manner = behaviour_.fail_by;
  const int failure = behaviour_.fail_requests != 0 && manner != Application::Manner::replying
                          ? EIO
                          : behaviour_.fail_requests;
  guard.unlock();
  const int error =
      session.name.starts_with(session_prefix) ? run(request, failure) : run_foreign(request, failure);
  if (error != EIO || manner == Application::Manner::replying) return request.reply(error);
  if (manner == Application::Manner::throwing && may_throw) throw Told();
  request = {};
}

int DiskApplication::run(const rtrs::Request& request, int error) {
  const std::span<const std::byte> header = request.header();
  const std::span<std::byte> data = request.data();
  const bool write = request.direction() == rtrs::Direction::write;
  Order order;
  if (header.size() >= sizeof order) std::memcpy(&order, header.data(), sizeof order);
  if (order.id != 0 && !has_pattern(header.subspan(sizeof order), header.size(), order.id)) order = {};

  const std::lock_guard guard(referee_);
  if (!referee_.requests.running(order, data.size(), write)) return EINVAL;

  if (write) referee_.data.arrived(order, data);
  if (error == 0 && write) {
    contents_[order.offset] = order.id;
    referee_.data.stored(order);
  }
  if (error == 0 && !write) fill_pattern(data, order.offset, contents_[order.offset]);
  referee_.requests.answered(order.id, error);
  return error;
}

// A script may send anything, but what reaches the application must lie within one chunk.
int DiskApplication::run_foreign(const rtrs::Request& request, int error) {
  const std::size_t header = request.header().size();
  const std::span<std::byte> data = request.data();
  std::unique_lock guard(referee_);
  const std::size_t room = std::ranges::max(chunk_sizes_);

  guard.unlock();
  if (header > room || data.size() > room - header) {
    referee_.report("forged-request",
                    fmt::format("the server was given {} bytes of data and {} of header, from a chunk of {}",
                                data.size(), header, room));
    return EINVAL;
  }
  fill_pattern(data, 0, 0);
  return error;
}

}  // namespace verbstorm::scenario
