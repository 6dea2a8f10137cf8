#include "rtrs/transport/cm_thread.hpp"

#include <algorithm>
#include <array>

#include "rtrs/wire/handshake.hpp"

namespace rtrs::transport {
namespace {

// Keeps a channel that fails every time from taking a whole core.
constexpr auto retry_pause = std::chrono::milliseconds(10);
constexpr int consumer_reject = 28;

struct Meaning {
  rdma_cm_event_type event;
  Error error;
};

constexpr Meaning meanings[] = {
    {RDMA_CM_EVENT_ADDR_ERROR, {EHOSTUNREACH, "ADDR_ERROR"}},
    {RDMA_CM_EVENT_ROUTE_ERROR, {EHOSTUNREACH, "ROUTE_ERROR"}},
    {RDMA_CM_EVENT_CONNECT_ERROR, {ECONNRESET, "CONNECT_ERROR"}},
    {RDMA_CM_EVENT_UNREACHABLE, {ECONNRESET, "UNREACHABLE"}},
    {RDMA_CM_EVENT_REJECTED, {ECONNRESET, "REJECTED"}},
    {RDMA_CM_EVENT_DISCONNECTED, {ECONNRESET, "DISCONNECTED"}},
    {RDMA_CM_EVENT_ADDR_CHANGE, {ECONNRESET, "ADDR_CHANGE"}},
    {RDMA_CM_EVENT_TIMEWAIT_EXIT, {ECONNRESET, "TIMEWAIT_EXIT"}},
    {RDMA_CM_EVENT_DEVICE_REMOVAL, {ENODEV, "DEVICE_REMOVAL"}},
};

}  // namespace

Error error_of(const CmEvent& event) {
  // InfiniBand gives a reason; iWARP gives a negative errno, whoever refused.
  if (event.type == RDMA_CM_EVENT_REJECTED && (event.status == consumer_reject || event.status < 0)) {
    return {wire::decode_reject(event.private_data), "REJECTED"};
  }
  const auto* meaning = std::ranges::find(meanings, event.type, &Meaning::event);
  return meaning != std::end(meanings) ? meaning->error : Error{ECONNRESET, "an unexpected CM event"};
}

Result<> CmThread::open() {
  RTRS_TRY(check_verb(wakeup_.open(), "eventfd"));
  RTRS_TRY(adopt(channel_, rdma_create_event_channel(), "rdma_create_event_channel"));
  return check_verb(rt::runtime().set_nonblocking(channel_->fd), "fcntl");
}

Result<> CmThread::start(Handler handler, Chore chore) {
  thread_ = rt::Thread(
      "cm events", [this, handler = std::move(handler), chore = std::move(chore)] { run(handler, chore); });
  if (!thread_.running()) return failure(EAGAIN, "starting a thread");
  return {};
}

void CmThread::stop() {
  if (!thread_.running()) return;
  stopping_.store(true);
  wakeup_.raise();
  thread_.join();
}

Result<> CmThread::create_id(Handle<rdma_cm_id>& id, const Address& address, void* context) {
  const rdma_port_space space = address.raw().sa_family == AF_IB ? RDMA_PS_IB : RDMA_PS_TCP;
  rdma_cm_id* created = nullptr;
  // The lock publishes `context` to the thread that will find it in an event.
  const rt::Lock lock(fetching_);
  RTRS_TRY(check_cm(rdma_create_id(channel_.get(), &created, context, space), "rdma_create_id"));
  id.reset(created);
  return {};
}

Result<> CmThread::resolve_address(rdma_cm_id* id, sockaddr* source, sockaddr* destination, int timeout_ms) {
  // librdmacm stores the addresses in the id after it has asked the kernel, and again when it fetches the
  // answer.
  const rt::Lock lock(fetching_);
  return check_cm(rdma_resolve_addr(id, source, destination, timeout_ms), "rdma_resolve_addr");
}

void CmThread::destroy_qp(rdma_cm_id* id) {
  const rt::Lock lock(fetching_);
  rdma_destroy_qp(id);
}

void CmThread::run(const Handler& handler, const Chore& chore) {
  rt::Time due = chore ? chore() : rt::never;
  while (true) {
    std::array<pollfd, 2> ready{{{wakeup_.descriptor(), POLLIN, 0}, {channel_->fd, POLLIN, 0}}};
    bool healthy = rt::runtime().poll(ready, due) >= 0;
    if (ready[0].revents != 0) {
      wakeup_.clear();
      if (stopping_.load()) return;
    }
    if (ready[1].revents != 0) healthy = dispatch(handler);
    if (chore && (ready[0].revents != 0 || rt::now() >= due)) due = chore();
    if (!healthy) rt::runtime().poll(std::span(ready).first(1), rt::deadline_after(retry_pause));
  }
}

bool CmThread::dispatch(const Handler& handler) {
  rdma_cm_event* fetched = nullptr;
  {
    const rt::Lock lock(fetching_);
    if (rdma_get_cm_event(channel_.get(), &fetched) != 0) return errno == EAGAIN || errno == EINTR;
  }
  wire::ConnectionMessage message{};
  const rdma_conn_param& connection = fetched->param.conn;
  const std::size_t length = connection.private_data == nullptr
                                 ? 0
                                 : std::min<std::size_t>(connection.private_data_len, message.size());
  std::copy_n(static_cast<const std::byte*>(connection.private_data), length, message.begin());
  const CmEvent event{fetched->event, fetched->status, fetched->id, std::span(message).first(length)};

  const bool request = event.type == RDMA_CM_EVENT_CONNECT_REQUEST;
  if (request) rdma_ack_cm_event(fetched);
  handler(event);
  if (!request) rdma_ack_cm_event(fetched);
  return true;
}

}  // namespace rtrs::transport
