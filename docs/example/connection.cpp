// A connection class with a race: when connect() times out, it frees the PD and the CQ, on which the event
// thread may still be building a QP. With -DMENDED the two exclude each other.
//
//   connection server ADDRESS
//   connection client ADDRESS
#include <arpa/inet.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <string_view>
#include <thread>

namespace {

#ifdef MENDED
constexpr bool mended = true;
#else
constexpr bool mended = false;
#endif

constexpr std::chrono::seconds timeout{30};

class Connection {
 public:
  explicit Connection(rdma_event_channel* channel) : channel_(channel), events_([this] { take_events(); }) {}

  ~Connection() {
    eventfd_write(stop_, 1);
    events_.join();
    release();
    for (rdma_cm_id* id : {id_, listener_}) {
      if (id != nullptr) rdma_destroy_id(id);
    }
    rdma_destroy_event_channel(channel_);
    close(stop_);
  }

  bool connect(sockaddr* address) {
    std::unique_lock lock(mutex_);
    if (rdma_create_id(channel_, &id_, nullptr, RDMA_PS_TCP) != 0) return false;
    if (rdma_resolve_addr(id_, nullptr, address, 2000) != 0) return false;
    if (changed_.wait_for(lock, timeout, [this] { return state_ != State::connecting; }))
      return state_ == State::connected;
    state_ = State::closed;
    release();
    return false;
  }

  // Takes one client, and waits for it to go.
  bool serve(sockaddr* address) {
    std::unique_lock lock(mutex_);
    if (rdma_create_id(channel_, &listener_, nullptr, RDMA_PS_TCP) != 0) return false;
    if (rdma_bind_addr(listener_, address) != 0 || rdma_listen(listener_, 1) != 0) return false;
    changed_.wait(lock, [this] { return state_ == State::closed; });
    return true;
  }

 private:
  enum class State : char { connecting, connected, closed };

  void take_events() {
    std::array<pollfd, 2> sources{{{channel_->fd, POLLIN, 0}, {stop_, POLLIN, 0}}};
    while (poll(sources.data(), sources.size(), -1) > 0 && sources[1].revents == 0) {
      std::unique_lock lock(mutex_);  // rdma_get_cm_event may use the QP too.
      rdma_cm_event* event = nullptr;
      if (rdma_get_cm_event(channel_, &event) != 0) continue;
      if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) id_ = event->id;
      if (state_ != State::closed && !handle(event->event, lock)) state_ = State::closed;
      changed_.notify_all();
      rdma_ack_cm_event(event);
    }
  }

  bool handle(rdma_cm_event_type event, std::unique_lock<std::mutex>& lock) {
    rdma_conn_param parameters{};
    switch (event) {
      case RDMA_CM_EVENT_ADDR_RESOLVED: {
        if (!mended) lock.unlock();  // "Building takes a while, and only this thread does it."
        const bool built = build();
        if (!mended) lock.lock();
        return built && rdma_resolve_route(id_, 2000) == 0;
      }
      case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return rdma_connect(id_, &parameters) == 0;
      case RDMA_CM_EVENT_CONNECT_REQUEST:
        return build() && rdma_accept(id_, &parameters) == 0;
      case RDMA_CM_EVENT_ESTABLISHED:
        state_ = State::connected;
        return true;
      default:
        return false;
    }
  }

  bool build() {
    ibv_pd* pd = pd_ = ibv_alloc_pd(id_->verbs);
    ibv_cq* cq = cq_ = ibv_create_cq(id_->verbs, 2, nullptr, nullptr, 0);
    ibv_qp_init_attr attributes{};
    attributes.send_cq = attributes.recv_cq = cq;
    attributes.cap = {1, 1, 1, 1, 0};
    attributes.qp_type = IBV_QPT_RC;
    return pd != nullptr && cq != nullptr && rdma_create_qp(id_, pd, &attributes) == 0;
  }

  void release() {
    if (id_ != nullptr && id_->qp != nullptr) rdma_destroy_qp(id_);
    if (cq_ != nullptr) ibv_destroy_cq(cq_);
    if (pd_ != nullptr) ibv_dealloc_pd(pd_);
    cq_ = nullptr;
    pd_ = nullptr;
  }

  rdma_event_channel* channel_;
  int stop_ = eventfd(0, EFD_CLOEXEC);
  std::mutex mutex_;
  std::condition_variable changed_;
  State state_ = State::connecting;
  rdma_cm_id* listener_ = nullptr;
  rdma_cm_id* id_ = nullptr;
  ibv_pd* pd_ = nullptr;
  ibv_cq* cq_ = nullptr;
  std::thread events_;
};

}  // namespace

int main(int count, char** arguments) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(7471);
  if (count != 3 || inet_pton(AF_INET, arguments[2], &address.sin_addr) != 1) {
    std::fputs("usage: connection server|client ADDRESS\n", stderr);
    return 2;
  }
  rdma_event_channel* channel = rdma_create_event_channel();
  if (channel == nullptr) return 1;
  Connection connection(channel);
  auto* place = reinterpret_cast<sockaddr*>(&address);
  const bool serves = std::string_view(arguments[1]) == "server";
  return (serves ? connection.serve(place) : connection.connect(place)) ? 0 : 1;
}
