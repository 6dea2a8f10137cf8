#pragma once

#include <map>
#include <rtrs/server.hpp>

#include "rtrs/runtime/sync.hpp"
#include "sim/targets/rtrs/referee/referee.hpp"

namespace verbstorm::scenario {

// Sessions with other names are scripted peers'.
inline constexpr std::string_view session_prefix = "scenario-";

// What runs on the server: a disk that shows the referee everything it is asked to do. It outlives servers.
class DiskApplication {
 public:
  explicit DiskApplication(Referee& referee) : referee_(referee) {}
  ~DiskApplication();

  void attach(rtrs::ServerOptions& options);
  // Requests that are waiting keep their time, unless the new delay is none.
  void behave(const Application& behaviour);

 private:
  int connect(const rtrs::ServerSession& session);
  void take(rtrs::Request request);
  void serve(rtrs::Request request);
  int run(const rtrs::Request& request);
  int run_foreign(const rtrs::Request& request);
  void work_off();

  Referee& referee_;
  // Under the referee's lock.
  Application behaviour_;
  std::size_t chunk_size_ = 0;
  std::map<std::uint64_t, std::uint64_t> contents_;  // For each offset, the write that is there.

  rtrs::rt::Mutex mutex_;
  rtrs::rt::Condition changed_;
  std::multimap<Time, rtrs::Request> waiting_;
  bool hurry_ = false;
  bool stopping_ = false;
  rtrs::rt::Thread thread_;  // Started by the first delay.
};

}  // namespace verbstorm::scenario
