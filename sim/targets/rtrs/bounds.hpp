#pragma once

#include "sim/targets/rtrs/scenario.hpp"

namespace verbstorm::scenario {

// How long a correct stack may take over things, given every setting that the scenario ever has.
struct Bounds {
  // `slack` is the time that work itself may need: next to nothing on virtual time.
  Bounds(const Scenario& scenario, Duration slack);

  Duration slack{};
  Duration shortest_timer{};  // Of those that can kill a connected path.
  Duration application{};     // The longest that it sits on a request.
  Duration detection{};       // For both sides to notice a silent path.
  Duration connect{};         // One attempt on one path.
  Duration close{};           // Of one path.
  Duration device{};          // For RNBD to open or close its device.
  Duration request{};         // Until it completes, having tried every path.
  Duration server_rest{};     // For the server to forget clients that have gone.
  Duration recovery{};        // For a session to come back once all is healed.
};

inline constexpr Duration simulated_slack = 20ms;
inline constexpr Duration real_slack = 10s;  // The machine may be loaded, or emulated.

}  // namespace verbstorm::scenario
