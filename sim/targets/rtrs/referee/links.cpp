#include "sim/targets/rtrs/referee/links.hpp"

#include <algorithm>
#include <utility>

namespace verbstorm::scenario {
namespace {
constexpr std::string_view kind = "wrong-link-event";
}

void LinkCheck::client_event(int client, bool up) {
  ++counts_[0][up];
  if (std::exchange(client_down_[client], !up) == up) return;
  report_(kind, up ? "the client was told of a reconnect while its link was up"
                   : "the client was told of a disconnect while its link was down");
}

void LinkCheck::server_event(const void* session, bool up, int server, std::string_view name) {
  ++counts_[1][up];
  const bool was_up =
      std::erase_if(sessions_, [&](const Session& each) { return each.address == session; }) > 0;
  const auto namesake = [&](const Session& each) { return each.server == server && each.name == name; };
  if (up && std::ranges::any_of(sessions_, namesake))
    report_("missed-refusal", "the server has two sessions of one name");
  if (up) sessions_.push_back({session, server, std::string(name)});
  if (was_up != up) return;
  report_(kind, up ? "the server was told twice that a session had connected"
                   : "the server was told of the end of a session that was not connected");
}

void LinkCheck::server_request(const void* session) {
  if (std::ranges::find(sessions_, session, &Session::address) != sessions_.end()) return;
  report_(kind, "the server was given a request of a session that was not connected");
}

void LinkCheck::server_closed(int server) {
  if (std::erase_if(sessions_, [&](const Session& each) { return each.server == server; }) > 0)
    report_(kind, "the server closed, and was never told of the end of a session");
}

}  // namespace verbstorm::scenario
