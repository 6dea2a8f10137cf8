#pragma once

#include "sim/targets/rtrs/player/rtrs_driver.hpp"

// Each makes the mistakes that the stack's headers promise to refuse, and where it can, the calls that lie
// just inside a limit. None changes what other steps see, but for the statistics.
namespace verbstorm::scenario {

struct Endpoints;
// ENOTCONN if it needs a session and there is none. `quiet` says that no other step is under way.
int run_probe(const Probe& probe, bool quiet, Referee& referee, Endpoints& endpoints);

void probe_options(const Probing& probing);
void probe_calls(rtrs::Client& client, const ClientSettings& settings, const Probing& probing);
void probe_calls(rtrs::Server& server, const Probing& probing);
void probe_state(rtrs::Client& client, const ClientSettings& settings);
void probe_state(rtrs::Server& server);
void probe_closed(rtrs::Client& client, const rtrs::PathAddress& address, const Probing& probing);

}  // namespace verbstorm::scenario
