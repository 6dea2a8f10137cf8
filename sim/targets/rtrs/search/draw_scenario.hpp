#pragma once

#include "sim/run/dice.hpp"
#include "sim/targets/rtrs/scenario.hpp"

namespace verbstorm::scenario {

// Settings, a faulty phase of loosely ordered steps, and then `converge`.
Scenario draw_scenario(run::Dice& dice);

}  // namespace verbstorm::scenario
