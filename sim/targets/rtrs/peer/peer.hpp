#pragma once

#include "sim/targets/rtrs/driver.hpp"

// Peers that speak RTRS by hand, on plain verbs, and can be told to get it wrong. Their calls carry no label.
namespace verbstorm::scenario::peer {

// Connects twice, names its session, writes, reads, sends a heartbeat and leaves. It waits `patience` for
// each answer.
ScriptedPeer::Outcome run_client(Network& network, int path, const std::vector<Mutation>& mutations,
                                 Duration patience);

// Accepts everyone and answers every request with success, but moves no data. `mutations` must outlive it.
tl::expected<std::shared_ptr<ServerDriver>, int> start_server(Network& network, int paths,
                                                              const ServerSettings& settings,
                                                              const std::vector<Mutation>& mutations);

}  // namespace verbstorm::scenario::peer
