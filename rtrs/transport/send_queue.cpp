#include "rtrs/transport/send_queue.hpp"

#include <algorithm>

#include "rtrs/transport/device.hpp"

namespace rtrs::transport {
namespace {

constexpr unsigned max_signal_interval = 128;

}  // namespace

void SendQueue::open(ibv_qp* qp, unsigned depth, std::size_t max_backlog, std::uint64_t wr_id) {
  const rt::Lock lock(mutex_);
  qp_ = qp;
  over_tcp_ = is_iwarp(*qp->context);
  wr_id_ = wr_id;
  free_slots_ = depth;
  signal_interval_ = std::clamp(depth / 2, 1U, max_signal_interval);
  max_backlog_ = max_backlog;
}

void SendQueue::close() {
  const rt::Lock lock(mutex_);
  qp_ = nullptr;
  backlog_.clear();
}

Result<> SendQueue::send(const Chain& chain) {
  const rt::Lock lock(mutex_);
  if (qp_ == nullptr) return {};
  if (backlog_.size() > max_backlog_) {
    qp_ = nullptr;
    return failure(ENOBUFS, "the peer sends but does not receive");
  }
  backlog_.insert(backlog_.end(), chain.works().begin(), chain.works().end());
  if (held_ && holder_ == rt::runtime().current_thread()) return {};
  return flush();
}

void SendQueue::hold() {
  const rt::Lock lock(mutex_);
  held_ = true;
  holder_ = rt::runtime().current_thread();
}

Result<> SendQueue::release(unsigned completions) {
  const rt::Lock lock(mutex_);
  held_ = false;
  free_slots_ += completions * signal_interval_;
  return flush();
}

bool SendQueue::has_backlog() {
  const rt::Lock lock(mutex_);
  return !backlog_.empty();
}

void SendQueue::prepare(Work& work) {
  ibv_send_wr& request = work.request;
  // Unsignalled work needs its handler too: it completes when the QP fails.
  request.wr_id = wr_id_;
  if (++unsignalled_ == signal_interval_) {
    request.send_flags |= IBV_SEND_SIGNALED;
    unsignalled_ = 0;
  }
  request.sg_list = work.entries.data();
  if (work.payload_size > 0) {
    work.entries[0] = entry(std::span(work.payload).first(work.payload_size), 0);
    request.num_sge = 1;
    request.send_flags |= IBV_SEND_INLINE;
  }
}

Result<> SendQueue::flush() {
  const std::size_t count = std::min<std::size_t>(backlog_.size(), free_slots_);
  if (qp_ == nullptr || count == 0) return {};
  for (std::size_t i = 0; i < count; ++i) {
    prepare(backlog_[i]);
    backlog_[i].request.next = i + 1 < count ? &backlog_[i + 1].request : nullptr;
  }
  const auto posted = post();
  if (!posted) qp_ = nullptr;
  free_slots_ -= static_cast<unsigned>(count);
  backlog_.erase(backlog_.begin(), backlog_.begin() + static_cast<std::ptrdiff_t>(count));
  return posted;
}

// siw's doorbell writes to its TCP socket on the calling thread, which gets SIGPIPE if the peer has gone.
Result<> SendQueue::post() {
  std::optional<rt::NoSigpipe> shield;
  if (over_tcp_) shield.emplace();
  ibv_send_wr* refused = nullptr;
  const int error = ibv_post_send(qp_, &backlog_.front().request, &refused);
  return check_post(error, refused, "ibv_post_send");
}

}  // namespace rtrs::transport
