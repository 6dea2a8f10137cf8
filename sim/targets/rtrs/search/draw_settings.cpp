#include "sim/targets/rtrs/search/draw_settings.hpp"

namespace verbstorm::scenario {
namespace {

ClientSettings draw_client(run::Dice& dice, Duration heartbeat_interval) {
  const int paths = dice.among({1, 1, 2, 2, 2, 3});
  return {.paths = paths,
          .devices = paths > 1 && dice.one_in(3) ? 1 : 0,
          .ipv6 = dice.one_in(10),
          .io_connections = dice.among({1, 1, 1, 2}),
          .poll_connections = dice.one_in(8) ? 1 : 0,
          .invalidate_reads = dice.one_in(3),
          .policy = draw_policy(dice),
          .connect_timeout = dice.among<Duration>({1s, 2s}),
          .reconnect_delay = dice.one_in(12) ? 50ms : dice.among<Duration>({250ms, 1s, 1s, 4s}),
          .max_reconnect_attempts = dice.among({-1, -1, -1, 0, 1, 4}),
          .heartbeat_interval = heartbeat_interval,
          .heartbeat_misses = dice.between(2, 5)};
}

}  // namespace

// Timeouts stay within a few tens of heartbeats, which bounds the cost of a run, and long enough for an
// emulated machine, since real devices get the same scenarios.
ServerSettings draw_server(run::Dice& dice, Duration heartbeat_interval) {
  return {.queue_depth = dice.among({1, 2, 3, 4, 4, 8}),
          .chunk_size = dice.among({8192U, 8192U, 16384U}),
          .always_invalidate = dice.one_in(2),
          .heartbeat_interval = heartbeat_interval,
          .heartbeat_misses = dice.between(2, 5),
          .handshake_timeout = dice.among<Duration>({2s, 4s})};
}

Policy draw_policy(run::Dice& dice) {
  return dice.among({Policy::round_robin, Policy::min_inflight, Policy::min_latency});
}

Scenario draw_settings(run::Dice& dice) {
  const auto heartbeat_interval = dice.among<Duration>({200ms, 500ms, 1s});
  Scenario scenario{.profile = dice.among({"strict", "strict", "strict", "strict", "rxe", "siw"}),
                    .lenient = true};
  scenario.server = draw_server(dice, dice.one_in(4) ? 2 * heartbeat_interval : heartbeat_interval);
  scenario.client = draw_client(dice, dice.one_in(4) ? 2 * heartbeat_interval : heartbeat_interval);
  if (dice.one_in(5)) scenario.service = Service::rnbd;
  scenario.server.in_memory = scenario.service == Service::rnbd && dice.one_in(4);
  if (dice.one_in(scenario.service == Service::rnbd ? 2 : 6)) {
    scenario.clients = dice.among({2, 2, 3});
    scenario.client.paths = dice.between(1, 4 - scenario.clients);
    scenario.client.devices = 0;
    scenario.servers = dice.one_in(3) ? 2 : 1;
  }
  // RNBD's judge has no excuse for the case that a server cannot mend.
  if (scenario.service == Service::rtrs || scenario.client.paths == 1)
    scenario.client.number_requests = !dice.one_in(4);
  return scenario;
}

}  // namespace verbstorm::scenario
