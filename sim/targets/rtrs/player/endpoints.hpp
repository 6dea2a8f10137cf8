#pragma once

#include "rtrs/runtime/sync.hpp"
#include "sim/targets/rtrs/driver.hpp"
#include "sim/targets/rtrs/referee/referee.hpp"

namespace verbstorm::scenario {

// The session and the server. Steps may race for them in any way; only what would make two of either at once
// has to take turns. Results are 0 or a positive errno.
class Endpoints {
 public:
  Endpoints(const Scenario& scenario, Stage& stage, Driver& driver);

  int open(int paths);
  void close();
  int control(PathControl::Verb verb, int path);
  // Fails every request in flight, by disconnecting all paths, and then reconnects them.
  void shake_off_requests();
  std::shared_ptr<ClientDriver> session();  // Null if there is none.

  int start_server(const std::optional<ServerSettings>& settings);
  int start_scripted_server(const std::vector<Mutation>& mutations);
  int ensure_real_server();
  void stop_server();
  int disconnect_on_server(int path);
  std::shared_ptr<ServerDriver> server();

 private:
  int control_alone(ClientDriver& session, PathControl::Verb verb, int path);
  int start_real_server();
  void stop_any_server();
  int install(tl::expected<std::shared_ptr<ServerDriver>, int> started);

  const Scenario& scenario_;
  Stage& stage_;
  Driver& driver_;
  Referee& referee_;

  rtrs::rt::Mutex mutex_;
  rtrs::rt::Condition changed_;
  std::shared_ptr<ClientDriver> session_;
  std::shared_ptr<ServerDriver> server_;
  bool opening_ = false;
  int closers_ = 0;
  int path_changers_[max_paths]{};

  rtrs::rt::Mutex server_turn_;  // Held across a start or a stop.
  ServerSettings settings_;
  std::optional<Referee::Cause> script_;
  bool scripted_ = false;  // Under the referee's lock too.
};

}  // namespace verbstorm::scenario
