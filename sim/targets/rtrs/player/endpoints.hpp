#pragma once

#include "sim/targets/rtrs/player/servers.hpp"
#include "sim/targets/rtrs/player/sessions.hpp"

namespace verbstorm::scenario {

// Both sides of a scenario.
struct Endpoints {
  Endpoints(const Scenario& scenario, Stage& stage, Driver& driver)
      : servers(scenario, stage, driver), sessions(scenario, stage, driver) {}

  Servers servers;
  Sessions sessions;
};

}  // namespace verbstorm::scenario
