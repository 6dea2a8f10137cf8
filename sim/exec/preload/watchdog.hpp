#pragma once

#include "sim/exec/preload/session.hpp"

namespace verbstorm::exec {

// Starts the thread that keeps the launcher informed, and that reports a hang or a crash on behalf of
// threads that no longer can. Takes over the fatal signals that the program has left alone.
void start_watchdog(Session& session);

}  // namespace verbstorm::exec
