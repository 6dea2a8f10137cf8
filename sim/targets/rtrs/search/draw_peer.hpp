#pragma once

#include "sim/run/dice.hpp"
#include "sim/targets/rtrs/scenario.hpp"

namespace verbstorm::scenario {

// Its role's mutations and rounds.
ScriptedPeer draw_peer(run::Dice& dice, Side role, const ServerSettings& server);

// One field lies on a line that the protocol draws, or just beside it.
ScriptedPeer draw_edge(run::Dice& dice, Side role, const ServerSettings& server);

}  // namespace verbstorm::scenario
