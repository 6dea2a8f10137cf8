#pragma once

#include "sim/targets/rtrs/driver.hpp"

// Peers that speak RTRS by hand, on plain verbs, and can be told to get it wrong. Each holds what the other
// side makes of that against the protocol's rules. Their calls carry no label.
namespace verbstorm::scenario::peer {

struct Script {
  Network& network;
  std::uint16_t port;
  const std::vector<Mutation>& mutations;  // They must outlive the peer.
  // Told when the other side has gone along with a message that it must refuse, whatever else has happened.
  std::function<void(std::string)> missed_refusal;
};

struct Conversation {
  ScriptedPeer::Outcome outcome = ScriptedPeer::Outcome::served;
  // What the server did wrong, if nothing but this client was troubling it.
  std::string_view complaint_kind;
  std::string complaint;
};

// Connects twice, names its session, writes and reads for so many rounds, sends a heartbeat and leaves. It
// waits `patience` for each answer.
Conversation run_client(const Script& script, int path, int rounds, Duration patience);

// Accepts everyone and answers every request with success, but moves no data.
tl::expected<std::shared_ptr<ServerDriver>, int> start_server(const Script& script, int paths,
                                                              const ServerSettings& settings);

}  // namespace verbstorm::scenario::peer
