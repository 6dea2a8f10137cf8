#include "rtrs/server/connection.hpp"

#include "rtrs/server/path.hpp"

namespace rtrs::server {

// If this fails, destroying the id still refuses the client, without the reason.
void reject(rdma_cm_id& id, int error) {
  const wire::ConnectionMessage message = wire::encode(wire::ConnectionResponse{.error = error});
  rdma_reject(&id, message.data(), message.size());
}

Connection::Connection(Path& path, transport::CmThread& cm, transport::Handle<rdma_cm_id> id)
    : Endpoint(cm), path_(path) {
  id_ = std::move(id);
  id_->context = this;
}

// This waits for a handler that is still running, so it comes before any member goes.
Connection::~Connection() {
  id_.reset();
}

Result<> Connection::accept(const wire::ConnectionResponse& response) {
  const wire::ConnectionMessage message = wire::encode(response);
  rdma_conn_param parameters{
      .private_data = message.data(), .private_data_len = message.size(), .rnr_retry_count = 7};
  RTRS_TRY(check_cm(rdma_accept(id_.get(), &parameters), "rdma_accept"));
  accepted_ = true;
  return {};
}

void Connection::handle(const transport::CmEvent& event) {
  switch (event.type) {
    case RDMA_CM_EVENT_ESTABLISHED:
      return established_.store(true);
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      device_removed_.store(true);
      [[fallthrough]];
    case RDMA_CM_EVENT_REJECTED:
    case RDMA_CM_EVENT_DISCONNECTED:
    case RDMA_CM_EVENT_CONNECT_ERROR:
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_ADDR_CHANGE:
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
      return path_.fail(transport::error_of(event));
    default:
      return;
  }
}

void Connection::hang_up() {
  disconnect(accepted_ && !device_removed());
}

// Data can overtake the CM's last message, or that can be lost, and then the CM has to be told. The device's
// own COMM_EST event would say the same, but its queue is shared with the rest of the process.
void Connection::confirm_established() {
  if (std::exchange(confirmed_, true) || established_.load() || device_removed()) return;
  rdma_notify(id_.get(), IBV_EVENT_COMM_EST);
}

void Connection::received(const transport::Message& message) {
  confirm_established();
  switch (wire::immediate_type(message.immediate)) {
    case wire::ImmediateType::request:
      return path_.take_request(*this, message.immediate);
    case wire::ImmediateType::heartbeat:
      return path_.take_heartbeat();
    case wire::ImmediateType::heartbeat_ack:
      return path_.take_heartbeat_answer();
    default:
      return;
  }
}

void Connection::received_info(std::size_t length) {
  confirm_established();
  path_.take_info(length);
}

void Connection::heard() {
  path_.heartbeat().heard();
}

void Connection::failed(Error error) {
  path_.fail(error);
}

}  // namespace rtrs::server
