#pragma once

#include "sim/targets/rtrs/driver.hpp"
#include "sim/targets/rtrs/referee/common.hpp"

// With nothing going on, counters are back at zero. These ask the stack, so they are called without the
// environment's lock.
namespace verbstorm::scenario {

// Tries the condition until it holds, for as long as the stack may need to finish its bookkeeping.
using Await = std::function<bool(const std::function<bool()>&)>;

void check_client_at_rest(ClientDriver& client, const Await& await, const Report& report);
// Its clients are still there, and have nothing in flight.
void check_server_is_idle(ServerDriver& server, const Await& await, const Report& report);
void check_server_at_rest(ServerDriver& server, const Await& await, const Report& report);

}  // namespace verbstorm::scenario
