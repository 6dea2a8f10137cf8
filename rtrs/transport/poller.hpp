#pragma once

#include <functional>
#include <vector>

#include "rtrs/transport/endpoint.hpp"

namespace rtrs::transport {

Result<> create_completion_channel(Handle<ibv_comp_channel>& channel, ibv_context* context);

// The thread that serves every CQ on one completion channel, and sleeps when they are empty.
class Poller {
 public:
  ~Poller() { request_stop(); }

  // If the channel fails, the thread calls `failed` and ends.
  Result<> start(ibv_comp_channel* channel, std::function<void(Error)> failed);
  void request_stop();
  void join() { thread_.join(); }

 private:
  Result<> run();
  Result<> collect(rt::Time deadline);

  ibv_comp_channel* channel_ = nullptr;
  std::vector<Endpoint*> busy_;
  rt::Wakeup wakeup_;
  rt::Atomic<bool> stopping_;
  rt::Thread thread_;
};

}  // namespace rtrs::transport
