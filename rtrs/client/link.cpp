#include "rtrs/client/link.hpp"

#include <algorithm>

#include "rtrs/client/path.hpp"
#include "rtrs/client/session.hpp"

namespace rtrs::client {

Link::Link(Path& path) : path_(path), device_(path.session().devices()) {}

// The service connection goes last: the others use its completion channel.
Link::~Link() {
  while (!connections_.empty()) connections_.pop_back();
}

Result<> Link::establish(wire::ConnectionRequest request) {
  Session& session = path_.session();
  const ClientOptions& options = session.options();
  request.connection_count =
      static_cast<std::uint16_t>(1 + options.io_connections + options.polled_connections);
  connections_.reserve(request.connection_count);

  RTRS_TRY(add_connection(request));
  path_.reached_server(service());
  server_ = service().response();
  invalidate_ = options.invalidate_reads && service().device().has_windows;
  RTRS_TRY(session.adopt(server_));
  for (request.cid = 1; request.cid < request.connection_count; ++request.cid)
    RTRS_TRY(add_connection(request));

  RTRS_TRY(register_memory());
  return exchange_info();
}

Result<> Link::add_connection(const wire::ConnectionRequest& request) {
  const ClientOptions& options = path_.session().options();
  const bool first = request.cid == 0;
  // The service connection is built before the queue depth and the device are known.
  const transport::Load load{
      .requests = first ? options.service_depth : server_.queue_depth,
      .receives_per_request = (first ? options.invalidate_reads : invalidate_) ? 2U : 1U,
      .entries = transport::max_entries};
  const bool polled = request.cid > options.io_connections;
  connections_.push_back(
      std::make_unique<Connection>(path_, request, load, polled, first ? nullptr : &service()));
  Connection& connection = *connections_.back();

  const rt::Time deadline = rt::deadline_after(options.connect_timeout);
  RTRS_TRY(connection.resolve());
  RTRS_TRY(path_.await(deadline, "connecting", [&] { return connection.routed(); }));
  RTRS_TRY(connection.connect());
  return path_.await(deadline, "connecting", [&] { return connection.established(); });
}

Result<> Link::register_memory() {
  RTRS_TRY(device_.acquire(service().id().verbs));
  const unsigned access =
      IBV_ACCESS_LOCAL_WRITE | (invalidate_ ? IBV_ACCESS_MW_BIND : IBV_ACCESS_REMOTE_WRITE);
  RTRS_TRY(transport::register_region(staging_, device_->pd.get(), path_.session().staging(), access));
  path_.regions().attach(device_->pd.get(), access);
  if (invalidate_) windows_.resize(server_.queue_depth);
  return {};
}

Result<> Link::exchange_info() {
  const ClientOptions& options = path_.session().options();
  const bool sent_immediates = server_.extensions.sent_immediates;
  const auto inbox_size = [&](const Connection& connection) {
    return server_.new_rkey || sent_immediates ? connection.inbox_size() : 0;
  };
  const std::size_t response_size = wire::info_response_size(server_.queue_depth);
  std::size_t size = wire::info_request_size + response_size;
  for (const auto& connection : connections_) size += inbox_size(*connection);
  RTRS_TRY(messages_.create(device_->pd.get(), size));
  auto next = [rest = messages_.bytes()](std::size_t length) mutable {
    return std::exchange(rest, rest.subspan(length)).first(length);
  };
  const auto request = next(wire::info_request_size);
  const auto response = next(response_size);

  // Every receive is posted before the server may send: iWARP does not wait for one.
  RTRS_TRY(service().expect_info(transport::entry(response, messages_.lkey())));
  for (const auto& connection : connections_) {
    RTRS_TRY(connection->start_receiving(next(inbox_size(*connection)), messages_.lkey(), sent_immediates));
  }
  RTRS_TRY(poller_.start(service().channel(), [this](Error error) { path_.fail(error); }));

  std::ranges::copy(wire::encode_info_request(options.name), request.begin());
  transport::Chain chain(sent_immediates);
  chain.send(transport::entry(request, messages_.lkey()));
  const rt::Time deadline = rt::deadline_after(options.connect_timeout);
  RTRS_TRY(service().send(chain));
  const auto length = path_.await_info(deadline);
  RTRS_TRY(length);

  auto chunks =
      wire::decode_info_response(response.first(std::min(*length, response.size())), server_.queue_depth,
                                 static_cast<std::uint32_t>(server_.chunk_size()));
  if (!chunks) return failure(ECONNRESET, "the server's info response is malformed");
  chunks_ = std::move(*chunks);
  return {};
}

void Link::hang_up() {
  poller_.request_stop();
  for (const auto& connection : connections_) connection->hang_up();
  poller_.join();
}

void Link::drain() {
  for (const auto& connection : connections_) connection->drain();
}

// A QP cannot go while a window is bound through it, nor the domain before the regions.
void Link::release_resources() {
  windows_.clear();
  for (auto last = connections_.rbegin(); last != connections_.rend(); ++last) (*last)->release_queues();
  path_.regions().detach();
  messages_.reset();
  staging_.reset();
  device_.reset();
}

bool Link::all_ended() const {
  return std::ranges::all_of(connections_,
                             [](const auto& each) { return !each->established() || each->ended(); });
}

bool Link::device_removed() const {
  return std::ranges::any_of(connections_, &Connection::device_removed);
}

Connection& Link::connection(Lane lane, std::uint32_t permit) const {
  const unsigned io_connections = path_.session().options().io_connections;
  if (lane.kind == Lane::Kind::service) return service();
  return *connections_[1 +
                       (lane.kind == Lane::Kind::io ? permit % io_connections : io_connections + lane.index)];
}

}  // namespace rtrs::client
