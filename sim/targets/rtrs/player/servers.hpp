#pragma once

#include "rtrs/runtime/sync.hpp"
#include "sim/targets/rtrs/driver.hpp"
#include "sim/targets/rtrs/referee/referee.hpp"

namespace verbstorm::scenario {

// The servers, real or scripted. Steps may race for one in any way, and its starts and stops take turns.
// Their numbers wrap round. Results are 0 or a positive errno.
class Servers {
 public:
  Servers(const Scenario& scenario, Stage& stage, Driver& driver);

  int start(int server, const std::optional<ServerSettings>& settings);
  int start_scripted(int server, const std::vector<Mutation>& mutations);
  // Sees to it that a real server runs, which turns nobody away.
  int restore(int server);
  void stop(int server);
  void stop_all();
  int disconnect(int path);
  // Has a scripted client talk to its server. `left_alone` says that no step gives the server other cause to
  // refuse it.
  ScriptedPeer::Outcome meet(const ScriptedPeer& client, int path, bool left_alone);
  // A lone open or reconnect, which began then, has failed with this errno. Reports it if it had no cause to.
  void check_refusal(std::string_view call, int server, Time began, int error);
  void check_limits();

  std::shared_ptr<ServerDriver> find(int server);  // Null if it does not run.
  std::vector<std::shared_ptr<ServerDriver>> running();

 private:
  struct Server {
    int number = 0;
    PathSet paths = 0;  // Of the clients that ever turn to it.
    std::shared_ptr<ServerDriver> driver;
    bool closing = false;
    int script_changes = 0;  // Odd while it is a script. Under the referee's lock.
    rtrs::rt::Mutex turn;    // Held across a start or a stop, and guards the rest.
    ServerSettings settings;
    std::optional<Referee::Cause> script;
  };
  Server& server_at(int number) { return servers_[number % scenario_.servers]; }
  bool welcoming(Server& server);  // As restore() leaves it.
  int start_real(Server& server, const ServerSettings& settings);
  void stop(Server& server);
  void close_too(Server& server);
  int install(Server& server, tl::expected<std::shared_ptr<ServerDriver>, int> started);

  const Scenario& scenario_;
  Stage& stage_;
  Driver& driver_;
  Referee& referee_;
  bool any_limits_;
  rtrs::rt::Mutex mutex_;  // Guards each `driver` and `closing`.
  Server servers_[max_servers];
};

}  // namespace verbstorm::scenario
