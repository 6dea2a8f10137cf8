#pragma once

#include <map>
#include <rtrs/server.hpp>

#include "rtrs/runtime/sync.hpp"
#include "sim/targets/rtrs/driver.hpp"
#include "sim/targets/rtrs/referee/referee.hpp"

namespace verbstorm::scenario {

// What runs on the servers: a disk that shows the referee everything it is asked to do. It outlives servers.
class DiskApplication {
 public:
  explicit DiskApplication(Referee& referee) : referee_(referee) {}
  ~DiskApplication();

  void attach(int server, rtrs::ServerOptions& options);
  // Requests that are waiting keep their time, unless the new delay is none.
  void behave(const Application& behaviour);

 private:
  int connect(int server, rtrs::ServerSession& session);
  void throw_if_told();
  void take(rtrs::Request request);
  void serve(rtrs::Request request, bool may_throw);
  int run(const rtrs::Request& request, int error);
  int run_foreign(const rtrs::Request& request, int error);
  void work_off();

  Referee& referee_;
  // Under the referee's lock.
  Application behaviour_;
  std::size_t chunk_sizes_[max_servers]{};
  std::map<std::uint64_t, std::uint64_t> contents_;  // For each offset, the write that is there.

  rtrs::rt::Mutex mutex_;
  rtrs::rt::Condition changed_;
  std::multimap<Time, rtrs::Request> waiting_;
  bool hurry_ = false;
  bool stopping_ = false;
  rtrs::rt::Thread thread_;  // Started by the first delay.
};

}  // namespace verbstorm::scenario
