#include "rtrs/client/connection.hpp"

#include <algorithm>
#include <climits>

#include "rtrs/client/path.hpp"
#include "rtrs/client/session.hpp"

namespace rtrs::client {
namespace {

constexpr std::uint8_t max_retries = 7;

int timeout_ms(const ClientOptions& options) {
  const auto limit = std::chrono::ceil<std::chrono::milliseconds>(options.connect_timeout).count();
  return static_cast<int>(std::min<std::int64_t>(limit, INT_MAX));
}

sockaddr* c_address(const Address& address) {
  return address.empty() ? nullptr : const_cast<sockaddr*>(&address.raw());
}

}  // namespace

Connection::Connection(Path& path, const wire::ConnectionRequest& request, transport::Load load, bool polled,
                       const Connection* service)
    : Endpoint(path.session().cm()),
      path_(path),
      service_(service),
      load_(load),
      polled_(polled),
      request_(request),
      device_(path.session().devices()) {}

Connection::~Connection() {
  {
    const rt::Lock lock(mutex_);
    channel_.reset();
  }
  // This waits for a handler that is still running, so it comes before any member goes.
  id_.reset();
}

Result<> Connection::resolve() {
  const ClientOptions& options = path_.session().options();
  const Address source = path_.address().source.with_port(0);
  const Address destination = path_.address().destination.with_port(options.port);
  const rt::Lock lock(mutex_);
  RTRS_TRY(cm_.create_id(id_, destination, this));
  return cm_.resolve_address(id_.get(), c_address(source), c_address(destination), timeout_ms(options));
}

void Connection::handle(const transport::CmEvent& event) {
  const rt::LabelScope label(path_.label());
  const auto advanced = advance(event);
  if (advanced) {
    if (event.type != RDMA_CM_EVENT_ADDR_RESOLVED) path_.wake();
    return;
  }
  ended_.store(true);
  if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
    device_removed_.store(true);
    path_.abandon(advanced.error());
  } else {
    path_.fail(advanced.error());
  }
  path_.wake();
}

Result<> Connection::advance(const transport::CmEvent& event) {
  const rt::Lock lock(mutex_);
  // An event that the teardown has overtaken is out of step too, and so builds nothing.
  if (event.type == RDMA_CM_EVENT_ADDR_RESOLVED && step_ == Step::address) return build();
  if (event.type == RDMA_CM_EVENT_ROUTE_RESOLVED && step_ == Step::route) return take_route();
  if (event.type == RDMA_CM_EVENT_ESTABLISHED && step_ == Step::connect)
    return take_accept(event.private_data);
  return tl::unexpected(transport::error_of(event));
}

Result<> Connection::build() {
  step_ = Step::route;
  if (service_ != nullptr && id_->verbs != service_->id().verbs) {
    return failure(EXDEV, "the route moved to another device while connecting");
  }
  RTRS_TRY(device_.acquire(id_->verbs));
  if (service_ == nullptr) RTRS_TRY(transport::create_completion_channel(channel_, id_->verbs));
  ibv_comp_channel* const notify = polled_ ? nullptr : (service_ != nullptr ? service_ : this)->channel();
  RTRS_TRY(create_queues(*device_, notify, load_));
  return check_cm(rdma_resolve_route(id_.get(), timeout_ms(path_.session().options())), "rdma_resolve_route");
}

Result<> Connection::take_route() {
  step_ = Step::routed;
  routed_.store(true);
  return {};
}

Result<> Connection::connect() {
  rt::Lock lock(mutex_);
  step_ = Step::connect;
  const bool numbered = path_.session().options().number_requests;
  request_.extensions = {
      .sent_immediates = transport::is_iwarp(*id_->verbs), .sequences = numbered, .epochs = numbered};
  const wire::ConnectionMessage message = wire::encode(request_);
  rdma_conn_param parameters{.private_data = message.data(),
                             .private_data_len = message.size(),
                             .retry_count = max_retries,
                             .rnr_retry_count = max_retries};
  // The teardown is this thread's work too, so the id stays without the lock.
  lock.unlock();
  if (rdma_connect(id_.get(), &parameters) == 0) return {};
  const auto refused = errno_failure("rdma_connect");
  lock.lock();
  step_ = Step::routed;
  return refused;
}

Result<> Connection::take_accept(wire::Bytes message) {
  step_ = Step::up;
  const auto response = wire::decode_accept(message);
  if (!response) return failure(ECONNRESET, "the server's accept message is malformed");
  if (response->extensions.sent_immediates != request_.extensions.sent_immediates) {
    return failure(EPROTONOSUPPORT, "the server does not agree on how to send immediates");
  }
  if (!path_.session().fits(*response)) {
    path_.stop_retrying();
    return failure(ECONNRESET, "the server's queue depth is not the session's");
  }
  response_ = *response;
  established_.store(true);
  return {};
}

void Connection::hang_up() {
  const rt::Lock lock(mutex_);
  const Step reached = std::exchange(step_, Step::torn_down);
  if (reached >= Step::connect) disconnect(!device_removed());
}

void Connection::release_queues() {
  destroy_queues();
  device_.reset();
}

void Connection::received(const transport::Message& message) {
  switch (wire::immediate_type(message.immediate)) {
    case wire::ImmediateType::response:
    case wire::ImmediateType::response_invalidated:
      return path_.take_response(*this, message);
    case wire::ImmediateType::heartbeat_ack:
      return path_.heartbeat().acknowledged();
    default:
      return;
  }
}

void Connection::received_info(std::size_t length) {
  path_.take_info(length);
}

void Connection::heard() {
  path_.heartbeat().heard();
}

void Connection::failed(Error error) {
  path_.fail(error);
}

}  // namespace rtrs::client
