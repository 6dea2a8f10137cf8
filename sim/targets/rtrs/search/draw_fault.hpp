#pragma once

#include "sim/run/dice.hpp"
#include "sim/targets/rtrs/scenario.hpp"

namespace verbstorm::scenario {

using run::Dice;
using run::Swarm;

// Every fault that can be drawn, by point and action, with no trigger.
std::vector<faults::Fault> drawable_faults();

// Faults and waits for one scenario.
class FaultDrawer {
 public:
  // The scenario's settings must be final.
  FaultDrawer(Dice& dice, const Scenario& scenario);

  faults::Fault while_connecting();
  faults::Fault at_any_time();
  // Either about as long as a round trip, or about as long as one of the scenario's own timeouts.
  Duration duration();

 private:
  faults::Fault draw(std::size_t phase);
  faults::Action timing_action(std::size_t phase);

  Dice& dice_;
  const Scenario& scenario_;
  Swarm phases_;
  Swarm actions_;
};

}  // namespace verbstorm::scenario
