#pragma once

#include "fuzz/dice.hpp"
#include "sim/scenario/scenario.hpp"

namespace verbstorm::fuzz {

// Settings, a faulty phase of loosely ordered steps, and then `converge`.
scenario::Scenario draw_scenario(Dice& dice);

}  // namespace verbstorm::fuzz
