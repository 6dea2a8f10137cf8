#include "sim/targets/rtrs/referee/links.hpp"

#include <algorithm>
#include <utility>

namespace verbstorm::scenario {
namespace {
constexpr std::string_view kind = "wrong-link-event";
}

void LinkCheck::client_event(bool up) {
  ++counts_[0][up];
  if (std::exchange(client_up_, up) != up) return;
  report_(kind, up ? "the client was told of a reconnect while its link was up"
                   : "the client was told of a disconnect while its link was down");
}

void LinkCheck::server_event(const void* session, bool up) {
  ++counts_[1][up];
  const bool was_up = std::erase(sessions_, session) > 0;
  if (up) sessions_.push_back(session);
  if (was_up != up) return;
  report_(kind, up ? "the server was told twice that a session had connected"
                   : "the server was told of the end of a session that was not connected");
}

void LinkCheck::server_request(const void* session) {
  if (std::ranges::find(sessions_, session) != sessions_.end()) return;
  report_(kind, "the server was given a request of a session that was not connected");
}

void LinkCheck::server_closed() {
  if (!sessions_.empty()) report_(kind, "the server closed, and was never told of the end of a session");
  sessions_.clear();
}

}  // namespace verbstorm::scenario
