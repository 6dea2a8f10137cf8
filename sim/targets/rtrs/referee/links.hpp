#pragma once

#include <vector>

#include "sim/targets/rtrs/referee/common.hpp"

namespace verbstorm::scenario {

// Link events take turns, a session's requests come between its two, and meanwhile its name is its own.
class LinkCheck {
 public:
  explicit LinkCheck(const Report& report) : report_(report) {}

  void client_opening(int client) { client_down_[client] = false; }
  void client_event(int client, bool up);
  // A session is known by its address, which is only compared.
  void server_event(const void* session, bool up, int server = 0, std::string_view name = {});
  void server_request(const void* session);
  void server_closed(int server);

  [[nodiscard]] std::uint64_t count(Side side, bool up) const { return counts_[side == Side::server][up]; }

 private:
  struct Session {
    const void* address;
    int server;
    std::string name;
  };
  const Report& report_;
  bool client_down_[max_paths]{};
  std::vector<Session> sessions_;
  std::uint64_t counts_[2][2]{};
};

}  // namespace verbstorm::scenario
