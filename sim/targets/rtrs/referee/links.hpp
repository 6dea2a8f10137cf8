#pragma once

#include <vector>

#include "sim/targets/rtrs/referee/common.hpp"

namespace verbstorm::scenario {

// Link events take turns, and a session's requests come between its two.
class LinkCheck {
 public:
  explicit LinkCheck(const Report& report) : report_(report) {}

  void client_opening() { client_up_ = true; }
  void client_event(bool up);
  // A session is known by its address, which is only compared.
  void server_event(const void* session, bool up);
  void server_request(const void* session);
  void server_closed();

  [[nodiscard]] std::uint64_t count(Side side, bool up) const { return counts_[side == Side::server][up]; }

 private:
  const Report& report_;
  bool client_up_ = true;
  std::vector<const void*> sessions_;
  std::uint64_t counts_[2][2]{};
};

}  // namespace verbstorm::scenario
