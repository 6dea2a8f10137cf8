#pragma once

#include <vector>

#include "rtrs/runtime/sync.hpp"
#include "rtrs/transport/chain.hpp"

namespace rtrs::transport {

// The one place that posts sends. Any thread may call it.
//
// A slot is free again only when a completion at or after it has been polled. Every interval-th work request
// asks for one, and work that finds no free slot waits here, in order.
class SendQueue {
 public:
  // `max_backlog` is more than a peer that keeps to the protocol can cause.
  void open(ibv_qp* qp, unsigned depth, std::size_t max_backlog, std::uint64_t wr_id);
  // Discards what waits, and all later work.
  void close();

  // After a failure any part of the work may have been posted, and the queue is closed.
  Result<> send(const Chain& chain);
  // Holds back what the calling thread sends, for release() to post with one doorbell.
  void hold();
  // `completions` counts the send completions polled since the last call.
  Result<> release(unsigned completions);

  bool has_backlog();

 private:
  Result<> flush();
  Result<> post();
  void prepare(Work& work);

  rt::Mutex mutex_;
  ibv_qp* qp_ = nullptr;
  std::uint64_t wr_id_ = 0;
  unsigned free_slots_ = 0;
  unsigned signal_interval_ = 1;
  unsigned unsignalled_ = 0;
  std::uintptr_t holder_ = 0;
  bool held_ = false;
  bool over_tcp_ = false;
  std::size_t max_backlog_ = 0;
  std::vector<Work> backlog_;
};

}  // namespace rtrs::transport
