// A server path's life: connections, handshake, heartbeats and teardown. Its requests are in path_io.cpp.

#include "rtrs/server/path.hpp"

#include <algorithm>

#include "rtrs/server/registry.hpp"

namespace rtrs::server {

using enum PathState;

PathAddress address_of(const rdma_cm_id& id) {
  return {.source = Address(id.route.addr.dst_addr), .destination = Address(id.route.addr.src_addr)};
}

rt::Label label_of(const PathAddress& address) {
  return {rt::Side::server, rt::runtime().path_number(address.source.raw(), address.destination.raw())};
}

Path::Path(Registry& registry, std::shared_ptr<Session> session, PathId id,
           const wire::ConnectionRequest& request, const rdma_cm_id& first)
    : registry_(registry),
      options_(registry.options()),
      session_(std::move(session)),
      id_(id),
      first_request_(request),
      address_(address_of(first)),
      label_(label_of(address_)),
      device_name_(first.verbs->device->name),
      device_port_(first.port_num),
      heartbeat_(options_.heartbeat_interval, options_.heartbeat_misses),
      gate_(session_->gates, heartbeat_.sent(), [this] { wake_for_gate(); }),
      connections_(request.connection_count),
      device_(session_->devices),
      chunks_(options_) {}

Result<> Path::start() {
  thread_ = rt::Thread("path", [this] { run(); });
  if (!thread_.running()) return failure(EAGAIN, "starting a thread");
  return {};
}

void Path::add_connection(transport::Handle<rdma_cm_id> id, const wire::ConnectionRequest& request) {
  const rt::Lock lock(building_);
  if (!state_.is(connecting) || request.connection_count != connections_.size() ||
      connections_[request.cid] || request.extensions != first_request_.extensions ||
      (device_ && device_->context != id->verbs)) {
    return registry_.refuse(*id, {ECONNRESET, "the connection does not fit the path that it names"});
  }
  connections_[request.cid] = std::make_unique<Connection>(*this, registry_.cm(), std::move(id));
  Connection& connection = *connections_[request.cid];
  if (const auto built = build(connection, request.cid == 0); !built) {
    // The path closes first, so that a client that tries again at once does not meet it.
    fail(built.error());
    reject(connection.id(), built.error().code);
  }
}

Result<> Path::create_resources(ibv_context* context) {
  RTRS_TRY(device_.acquire(context));
  RTRS_TRY(transport::allocate(memory_, options_.queue_depth * options_.chunk_size));
  RTRS_TRY(chunks_.create(device_->pd.get(), memory_.get()));
  RTRS_TRY(info_.create(device_->pd.get(),
                        wire::info_request_size + wire::info_response_size(options_.queue_depth)));
  operations_ = std::vector<Operation>(options_.queue_depth);
  for (std::uint32_t chunk = 0; chunk < operations_.size(); ++chunk) {
    operations_[chunk].path = this;
    operations_[chunk].chunk = chunk;
  }
  return transport::create_completion_channel(channel_, context);
}

Result<> Path::build(Connection& connection, bool service) {
  RTRS_TRY(registry_.count_connection(*this));
  if (!device_) RTRS_TRY(create_resources(connection.id().verbs));
  RTRS_TRY(connection.create_queues(*device_, channel_.get(), {.requests = options_.queue_depth}));
  if (service) {
    RTRS_TRY(
        connection.expect_info(transport::entry(info_.bytes().first(wire::info_request_size), info_.lkey())));
    RTRS_TRY(poller_.start(channel_.get(), [this](Error error) { fail(error); }));
  }
  return connection.accept({.queue_depth = static_cast<std::uint16_t>(options_.queue_depth),
                            .max_io_size = static_cast<std::uint32_t>(options_.chunk_size - max_header_size),
                            .max_header_size = max_header_size,
                            .new_rkey = options_.always_invalidate,
                            .extensions = first_request_.extensions});
}

void Path::fail(Error error) {
  const rt::LabelScope label(label_);
  const rt::Lock lock(mutex_);
  if (!transport::allowed(rt::Side::server, state_.get(), closing)) return;
  error_ = error;
  transport::note_failure(error);
  state_.change(closing);
  changed_.notify_all();
}

void Path::take_info(std::size_t length) {
  if (const auto done = handshake(length); !done) fail(done.error());
}

Result<> Path::handshake(std::size_t length) {
  const auto name = wire::decode_info_request(info_.bytes().first(std::min(length, wire::info_request_size)));
  if (!name) return failure(EINVAL, "the client's info request is malformed");
  RTRS_TRY(start_receiving());
  RTRS_TRY(go_live(*name));

  const std::vector<wire::Descriptor> descriptors = chunks_.descriptors();
  const auto response =
      info_.bytes().subspan(wire::info_request_size, wire::info_response_size(descriptors.size()));
  wire::encode_info_response(response, descriptors);
  transport::Chain chain(first_request_.extensions.sent_immediates);
  chain.send(transport::entry(response, info_.lkey()));
  RTRS_TRY(connections_.front()->send(chain));

  const rt::Lock lock(mutex_);
  announced_ = true;
  changed_.notify_all();
  return {};
}

Result<> Path::start_receiving() {
  const rt::Lock lock(building_);
  if (!state_.is(connecting)) return failure(ECONNABORTED, "the path is closing");
  if (std::ranges::any_of(connections_, std::logical_not{})) {
    return failure(EIO, "the info request came before every connection");
  }
  const bool sent_immediates = first_request_.extensions.sent_immediates;
  const std::size_t size = sent_immediates ? connections_.front()->inbox_size() : 0;
  if (sent_immediates) RTRS_TRY(inboxes_.create(device_->pd.get(), size * connections_.size()));
  for (std::size_t cid = 0; cid < connections_.size(); ++cid) {
    RTRS_TRY(connections_[cid]->start_receiving(inboxes_.bytes().subspan(cid * size, size),
                                                sent_immediates ? inboxes_.lkey() : 0, sent_immediates));
  }
  return {};
}

Result<> Path::go_live(const std::string& name) {
  registry_.await_closing_siblings(*this);
  const rt::Lock linking(session_->link_mutex);
  const bool first = session_->live_paths == 0;
  if (first) RTRS_TRY(registry_.claim_name(*this, name));
  rt::Lock lock(mutex_);
  int refusal = state_.change(connected) ? 0 : ECONNABORTED;
  lock.unlock();
  if (first && refusal == 0) refusal = session_->announce(options_);
  if (refusal != 0) {
    if (first) registry_.release_name(*session_);
    return failure(refusal, "the session was refused");
  }
  ++session_->live_paths;
  live_ = true;
  registry_.fence().join(gate_);
  if (first) registry_.fence().begin_session(session_->gates, options_.order_sessions);
  return {};
}

void Path::go_down() {
  registry_.fence().leave(gate_);
  const rt::Lock linking(session_->link_mutex);
  if (--session_->live_paths > 0) return;
  session_->withdraw(options_);
  registry_.release_name(*session_);
}

void Path::run() {
  const rt::Time deadline = rt::deadline_after(options_.half_open_timeout);
  rt::Lock lock(mutex_);
  const bool in_time = changed_.wait_until(lock, deadline, [&] { return announced_ || state_.is(closing); });
  lock.unlock();
  if (!in_time) {
    rt::note(rt::Note::What::timed_out);
    fail({ETIMEDOUT, "waiting for the client's handshake"});
  }
  heartbeat_.start();
  while (state_.is(connected)) keep_alive();
  heartbeat_.stop();
  tear_down();
  registry_.remove(*this);
}

void Path::keep_alive() {
  rt::Lock lock(mutex_);
  if (changed_.wait_until(lock, heartbeat_.due(),
                          [&] { return gate_calls_ || !resumed_.empty() || !state_.is(connected); })) {
    if (!std::exchange(gate_calls_, false)) return serve_resumed(lock);
    lock.unlock();
    return attend_gate();
  }
  lock.unlock();
  if (const auto alive = heartbeat_.tick(*connections_.front()); !alive) fail(alive.error());
}

void Path::tear_down() {
  // Once the CM thread and the handshake have seen the state, they leave the connections alone.
  building_.wait_out();
  std::vector<Connection*> connections;
  for (const auto& connection : connections_) {
    if (connection) connections.push_back(connection.get());
  }
  poller_.request_stop();
  for (Connection* connection : connections) connection->hang_up();
  registry_.wake();  // The handshake may be waiting there.
  poller_.join();

  rt::Lock lock(mutex_);
  while (unfinished_.load() > 0) {
    changed_.wait(lock, [&] { return unfinished_.load() == 0 || !resumed_.empty(); });
    serve_resumed(lock);
  }
  const Error cause = error_;
  lock.unlock();
  if (live_) go_down();
  if (!live_ && cause.code != ESHUTDOWN) registry_.report_refusal(address_, cause);

  for (Connection* connection : connections) connection->destroy_queues();
  channel_.reset();
  inboxes_.reset();
  info_.reset();
  chunks_.reset();
  memory_.reset();
  device_.reset();
  const bool removed =
      transport::suggests_removal(cause) || std::ranges::any_of(connections, &Connection::device_removed);
  connections_.clear();
  if (removed) transport::forget_removed_devices();
  lock.lock();
  state_.change(closed);
}

ServerPathInfo Path::info() const {
  return {.id = id_,
          .session = session_->shared.name,
          .address = address_,
          .state = state(),
          .device = device_name_,
          .device_port = device_port_,
          .inflight = statistics_.inflight.load(),
          .traffic = statistics_.traffic.value()};
}

}  // namespace rtrs::server
