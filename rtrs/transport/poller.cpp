#include "rtrs/transport/poller.hpp"

namespace rtrs::transport {
namespace {

// How many batches a busy CQ gets before the others are looked at.
constexpr unsigned rounds_per_look = 8;

}  // namespace

Result<> create_completion_channel(Handle<ibv_comp_channel>& channel, ibv_context* context) {
  RTRS_TRY(adopt(channel, ibv_create_comp_channel(context), "ibv_create_comp_channel"));
  return check_verb(rt::runtime().set_nonblocking(channel->fd), "fcntl");
}

Result<> Poller::start(ibv_comp_channel* channel, std::function<void(Error)> failed) {
  RTRS_TRY(check_verb(wakeup_.open(), "eventfd"));
  channel_ = channel;
  thread_ = rt::Thread("completions", [this, failed = std::move(failed)] {
    if (const auto ended = run(); !ended) failed(ended.error());
  });
  if (!thread_.running()) return failure(EAGAIN, "starting a thread");
  return {};
}

void Poller::request_stop() {
  if (!thread_.running()) return;
  stopping_.store(true);
  wakeup_.raise();
}

Result<> Poller::run() {
  for (unsigned round = 1;; ++round) {
    if (busy_.empty() || round == rounds_per_look) {
      RTRS_TRY(collect(busy_.empty() ? rt::never : rt::Time::zero()));
      if (stopping_.load()) return {};
      round = 0;
    }
    std::erase_if(busy_, [](Endpoint* endpoint) { return !endpoint->serve(); });
  }
}

Result<> Poller::collect(rt::Time deadline) {
  std::array<pollfd, 2> ready{{{wakeup_.descriptor(), POLLIN, 0}, {channel_->fd, POLLIN, 0}}};
  if (rt::runtime().poll(ready, deadline) < 0) return errno_failure("poll");
  if (ready[0].revents != 0 || ready[1].revents == 0) return {};
  if ((ready[1].revents & POLLIN) == 0) return failure(EIO, "the completion channel");
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_, &cq, &context) != 0) {
    if (errno == EAGAIN || errno == EINTR) return {};
    return errno_failure("ibv_get_cq_event");
  }
  auto* endpoint = static_cast<Endpoint*>(context);
  if (endpoint->notified()) busy_.push_back(endpoint);
  return {};
}

}  // namespace rtrs::transport
