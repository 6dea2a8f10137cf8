#pragma once

#include "rtrs/runtime/sync.hpp"
#include "sim/targets/rtrs/driver.hpp"
#include "sim/targets/rtrs/referee/referee.hpp"

namespace verbstorm::scenario {

// Each client's session. Steps may race for it in any way; only what would make two at once has to take
// turns. The numbers of clients and servers wrap round. Results are 0 or a positive errno.
class Sessions {
 public:
  Sessions(const Scenario& scenario, Stage& stage, Driver& driver);

  int open(Open open);
  void close(int client);
  void close_all();
  int control(PathControl::Verb verb, int path);
  // Fails every request that the client has in flight, by disconnecting its paths, and then reconnects them.
  void shake_off_requests(int client);
  std::shared_ptr<ClientDriver> find(int client);  // Null if there is none.
  int last_server(int client);

 private:
  struct Client {
    std::shared_ptr<ClientDriver> session;
    bool opening = false;
    int closers = 0;
    int path_changers = 0;
    int server = 0;
  };
  Client& client_at(int number) { return clients_[number % scenario_.clients]; }
  tl::expected<std::shared_ptr<ClientDriver>, int> open_alone(const Open& open);
  int control_alone(ClientDriver& session, PathControl::Verb verb, int path);

  const Scenario& scenario_;
  Driver& driver_;
  Referee& referee_;

  rtrs::rt::Mutex mutex_;
  rtrs::rt::Condition changed_;
  Client clients_[max_paths];
  int path_changers_[max_paths]{};
  int opens_ = 0;
};

}  // namespace verbstorm::scenario
