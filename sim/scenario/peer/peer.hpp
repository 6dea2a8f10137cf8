#pragma once

#include "sim/scenario/driver.hpp"

// Peers that speak RTRS by hand, on plain verbs, and can be told to get it wrong. Their calls carry no label.
namespace verbstorm::scenario::peer {

// Connects twice, names its session, writes, reads, sends a heartbeat and leaves. It waits `patience` for
// each answer.
ScriptedPeer::Outcome run_client(Network& network, int path, const std::vector<Twist>& twists,
                                 Duration patience);

// Accepts everyone and answers every request with success, but moves no data. `twists` must outlive it.
tl::expected<std::shared_ptr<ServerDriver>, int> start_server(Network& network, int paths,
                                                              const ServerSettings& settings,
                                                              const std::vector<Twist>& twists);

}  // namespace verbstorm::scenario::peer
