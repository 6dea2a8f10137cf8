// What other threads ask of a path. Its own thread is in path_thread.cpp.

#include "rtrs/client/path.hpp"

#include "rtrs/client/session.hpp"

namespace rtrs::client {

using enum PathState;

wire::Uuid random_uuid() {
  wire::Uuid uuid{};
  wire::store(uuid, 0, rt::runtime().random());
  wire::store(uuid, 8, rt::runtime().random());
  return uuid;
}

Path::Path(Session& session, PathId id, const PathAddress& address, bool may_create_session)
    : session_(session),
      id_(id),
      address_(address),
      label_{rt::Side::client, rt::runtime().path_number(address.source.raw(), address.destination.raw())},
      heartbeat_(session.options().heartbeat_interval, session.options().heartbeat_misses),
      request_{.path = random_uuid(), .session = session.uuid(), .first = may_create_session} {}

Result<> Path::start() {
  const rt::LabelScope label(label_);
  thread_ = rt::Thread("connect", [this] { run(); });
  if (!thread_.running()) return failure(EAGAIN, "starting a thread");
  return {};
}

Result<> Path::await_open() {
  rt::Lock lock(mutex_);
  changed_.wait(lock, [&] { return opened_ || closes_ > 0; });
  if (opened_) return {};
  return last_error_.code != 0 ? tl::unexpected(last_error_) : failure(ECONNABORTED, "the path was closed");
}

void Path::disconnect() {
  const rt::LabelScope label(label_);
  rt::Lock lock(mutex_);
  const std::uint64_t closes = closes_;
  if (change(closing) || is(closing)) changed_.wait(lock, [&] { return closes_ != closes; });
}

Result<> Path::reconnect() {
  const rt::LabelScope label(label_);
  rt::Lock lock(mutex_);
  changed_.wait(lock, [&] { return !is(closing); });
  if (retiring_) return failure(ECONNABORTED, "the path was removed");
  const std::uint64_t attempts = attempts_;
  const std::uint64_t successes = successes_;
  const std::uint64_t closes = closes_;
  // An attempt that is under way counts if it succeeds; if not, another follows at once.
  if (is(connected) || is(closed)) change(reconnecting);
  retries_ = 0;
  hopeless_ = false;
  hurry_ = true;
  changed_.notify_all();
  changed_.wait(
      lock, [&] { return successes_ != successes || last_failed_attempt_ > attempts || closes_ != closes; });
  if (successes_ != successes) return {};
  return last_failed_attempt_ > attempts ? tl::unexpected(last_error_)
                                         : failure(ECONNABORTED, "the path was closed");
}

void Path::retire() {
  const rt::LabelScope label(label_);
  const rt::Lock lock(mutex_);
  retiring_ = true;
  if (!change(closing)) changed_.notify_all();
}

void Path::join() {
  const rt::Lock lock(joining_);
  thread_.join();
}

void Path::fail(Error error) {
  const rt::LabelScope label(label_);
  const rt::Lock lock(mutex_);
  const PathState state = state_.get();
  if (state != connecting && state != connected) return;
  last_error_ = error;
  transport::note_failure(error);
  change(state == connected ? reconnecting : connecting_err);
}

void Path::abandon(Error error) {
  const rt::Lock lock(mutex_);
  if (!transport::allowed(rt::Side::client, state_.get(), closing)) return;
  last_error_ = error;
  transport::note_failure(error);
  change(closing);
}

void Path::stop_retrying() {
  const rt::Lock lock(mutex_);
  hopeless_ = true;
}

void Path::wake() {
  const rt::Lock lock(mutex_);
  changed_.notify_all();
}

bool Path::change(PathState to) {
  if (!state_.change(to)) return false;
  changed_.notify_all();
  return true;
}

bool Path::can_carry(const Request& request) const {
  return is(connected) && link_->can_carry(request);
}

// The request is this path's from here on, even if posting fails: part of it may have gone out, so only the
// teardown can tell when it is safe to send again.
void Path::transmit(Request& request, bool failover) {
  const rt::LabelScope label(label_);
  statistics_.inflight.fetch_add(1);
  statistics_.traffic.count(request.direction, request.data_size + request.header_size);
  if (failover) {
    statistics_.failovers.add();
    rt::note(rt::Note::What::failover);
  }
  if (const auto sent = link_->transmit(request); !sent) fail(sent.error());
  if (request.zero_copy) statistics_.zero_copy.add();
}

void Path::detach(Request& request) {
  request.connection = nullptr;
  statistics_.inflight.fetch_sub(1);
}

std::size_t Path::poll(unsigned index) {
  if (!is(connected)) return 0;
  const rt::LabelScope label(label_);
  return link_->connection(Lane::polled(index), 0).poll();
}

void Path::take_info(std::size_t length) {
  const rt::Lock lock(mutex_);
  info_length_ = length;
  changed_.notify_all();
}

void Path::take_response(Connection& connection, const transport::Message& message) {
  const wire::ResponseImmediate response = wire::decode_response_immediate(message.immediate);
  if (response.chunk >= session_.queue_depth()) return fail({EPROTO, "the server's response names no chunk"});
  Request& request = session_.request(response.chunk);
  rt::Lock lock(request.mutex);
  if (request.connection != &connection) return;
  if (const auto settled = link_->settle(request, message); !settled) return fail(settled.error());
  detach(request);
  session_.complete(request, std::move(lock), response.error);
}

ClientPathInfo Path::info() {
  const rt::Lock lock(mutex_);
  return {.id = id_,
          .address = address_,
          .state = state_.get(),
          .last_error = last_error_,
          .device = device_name_,
          .device_port = device_port_,
          .latency = heartbeat_.latency(),
          .inflight = inflight(),
          .traffic = statistics_.traffic.value(),
          .zero_copy = statistics_.zero_copy.value(),
          .failovers = statistics_.failovers.value(),
          .reconnects = statistics_.reconnects.value(),
          .failed_reconnects = statistics_.failed_reconnects.value()};
}

void Path::reset_statistics() {
  statistics_.traffic.reset();
  statistics_.zero_copy.reset();
  statistics_.failovers.reset();
  statistics_.reconnects.reset();
  statistics_.failed_reconnects.reset();
}

}  // namespace rtrs::client
