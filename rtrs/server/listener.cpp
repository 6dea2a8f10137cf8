#include "rtrs/server/listener.hpp"

#include <algorithm>

namespace rtrs::server {
namespace {

constexpr int backlog = 64;

}  // namespace

Result<> Listener::open() {
  RTRS_TRY(cm_.open());
  for (const Address& address : options_.listen) RTRS_TRY(add_port(address));
  return cm_.start([this](const transport::CmEvent& event) { handle(event); },
                   [this] { return do_chores(); });
}

void Listener::close() {
  const rt::Lock lock(closing_);
  registry_.close();
  cm_.stop();
  registry_.reap();
  ports_.clear();
  cm_.close();
}

Result<> Listener::listen(Port& port) {
  const Address address = port.address.with_port(options_.port);
  transport::Handle<rdma_cm_id> id;
  RTRS_TRY(cm_.create_id(id, address, nullptr));
  if (address.raw().sa_family == AF_INET6) {
    // siw would take IPv4 here too, and then refuse each request for its IPv4-mapped address.
    int only = 1;
    RTRS_TRY(check_cm(rdma_set_option(id.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only, sizeof only),
                      "rdma_set_option"));
  }
  RTRS_TRY(check_cm(rdma_bind_addr(id.get(), const_cast<sockaddr*>(&address.raw())), "rdma_bind_addr"));
  RTRS_TRY(check_cm(rdma_listen(id.get(), backlog), "rdma_listen"));
  port.id = std::move(id);
  return {};
}

Result<> Listener::add_port(const Address& address) {
  Port port{.address = address};
  RTRS_TRY(listen(port));
  ports_.push_back(std::move(port));
  return {};
}

void Listener::handle(const transport::CmEvent& event) {
  if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) return take_request(event);
  if (event.id->context != nullptr) return static_cast<Connection*>(event.id->context)->handle(event);
  if (event.type != RDMA_CM_EVENT_DEVICE_REMOVAL && event.type != RDMA_CM_EVENT_ADDR_CHANGE) return;
  // The id can be destroyed only once this event has been acknowledged.
  for (Port& port : ports_) port.lost = port.lost || port.id.get() == event.id;
  cm_.wake();
}

void Listener::take_request(const transport::CmEvent& event) {
  transport::Handle<rdma_cm_id> id(event.id);
  const rt::LabelScope label(label_of(address_of(*id)));
  const auto request = wire::decode_connection_request(event.private_data);
  if (!request) return registry_.refuse(*id, {ECONNRESET, "the connection request is not RTRS 2"});
  if (transport::is_iwarp(*id->verbs) && !request->extensions.sent_immediates)
    return registry_.refuse(*id, {EPROTONOSUPPORT, "the client needs immediate data, which iWARP lacks"});
  const auto path = registry_.admit(*request, *id);
  if (!path) return registry_.refuse(*id, path.error());
  (*path)->add_connection(std::move(id), *request);
}

rt::Time Listener::do_chores() {
  registry_.reap();
  for (Port& port : ports_) {
    if (!std::exchange(port.lost, false)) continue;
    port.id.reset();
    transport::forget_removed_devices();
    relisten_at_ = rt::now();
  }
  if (rt::now() < relisten_at_) return relisten_at_;
  relisten_at_ = rt::never;
  for (Port& port : ports_) {
    if (!port.id && !listen(port)) relisten_at_ = rt::deadline_after(options_.relisten_interval);
  }
  return relisten_at_;
}

}  // namespace rtrs::server
