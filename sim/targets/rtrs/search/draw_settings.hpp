#pragma once

#include "sim/run/dice.hpp"
#include "sim/targets/rtrs/scenario.hpp"

namespace verbstorm::scenario {

Policy draw_policy(run::Dice& dice);
ServerSettings draw_server(run::Dice& dice, Duration heartbeat_interval);
// All of a scenario but its steps.
Scenario draw_settings(run::Dice& dice);

}  // namespace verbstorm::scenario
