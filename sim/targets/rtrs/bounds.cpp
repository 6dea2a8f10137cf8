#include "sim/targets/rtrs/bounds.hpp"

#include <algorithm>

#include "sim/targets/rtrs/driver.hpp"

namespace verbstorm::scenario {
namespace {

using Seconds = std::chrono::duration<double>;

// Sums and multiples of this still fit a Duration.
Duration capped(Seconds time) {
  return std::chrono::duration_cast<Duration>(std::min<Seconds>(time, std::chrono::hours(24 * 365)));
}

template <typename Settings>
Duration silence_limit(const Settings& settings) {
  return settings.heartbeat_interval * (settings.heartbeat_misses + 3);
}

// On siw, destroying an id in mid-connect takes 10 s, and connecting into a black hole as long as TCP tries.
Duration longest_blocked_call(const Scenario& scenario) {
  Duration longest = 10s;
  for_each_step(scenario.steps, [&](const Step& step) {
    if (std::holds_alternative<NetworkChange>(step.action) || name(step) == "crash_server") longest = 130s;
  });
  return longest;
}

class Estimator {
 public:
  Estimator(const Scenario& scenario, Duration slack)
      : bounds_(scenario, slack),
        blocked_(longest_blocked_call(scenario)),
        paths_(scenario.all_paths()),
        clients_(scenario.clients) {}

  [[nodiscard]] Seconds total(const Steps& steps) const {
    Seconds sum{};
    for (const Step& step : steps) sum += bounds_.slack + std::visit(*this, step.action);
    return sum;
  }
  [[nodiscard]] Seconds ending() const { return 2 * control() + bounds_.server_rest; }

  Seconds operator()(const Sleep& step) const { return step.duration; }
  Seconds operator()(const Expect& step) const { return step.within; }
  Seconds operator()(const Repeat& step) const { return total(step.steps) * step.times; }
  Seconds operator()(const Converge& /*step*/) const {
    return clients_ * (2 * (bounds_.recovery + stall()) + 4 * control());
  }
  Seconds operator()(const Probe& /*step*/) const { return 32 * stall(); }
  Seconds operator()(const Io& step) const {
    const int count = step.counted() ? step.count : std::max(step.depth, 32);
    return step.length + count * Seconds(2 * bounds_.application + 100ms) + std::min(count, 32) * stall();
  }
  // Branches may have to wait for one another.
  Seconds operator()(const Parallel& step) const {
    Seconds sum{};
    for (const Steps& branch : step.branches) sum += total(branch);
    return sum;
  }
  Seconds operator()(const auto& /*step*/) const { return control(); }

 private:
  [[nodiscard]] Seconds control() const {
    return Seconds(paths_ * (bounds_.connect + bounds_.close + 2 * blocked_) +
                   2 * (bounds_.application + bounds_.device));
  }
  [[nodiscard]] Seconds stall() const { return bounds_.request + control(); }

  Bounds bounds_;
  Duration blocked_;
  int paths_;
  int clients_;
};

}  // namespace

Bounds::Bounds(const Scenario& scenario, Duration work) : slack(work) {
  const ClientSettings& client = scenario.client;
  Duration server_silence{};
  Duration handshake{};
  shortest_timer = client.heartbeat_interval;
  const auto include = [&](const ServerSettings& server) {
    server_silence = std::max(server_silence, silence_limit(server));
    handshake = std::max(handshake, server.handshake_timeout);
    shortest_timer = std::min({shortest_timer, server.heartbeat_interval, server.handshake_timeout});
  };
  include(scenario.server);
  for_each_step(scenario.steps, [&](const Step& step) {
    if (const auto* start = std::get_if<StartServer>(&step.action); start && start->settings)
      include(*start->settings);
    if (const auto* slow = std::get_if<Application>(&step.action))
      application = std::max(application, slow->delay);
  });
  const int connections = 1 + client.io_connections + client.poll_connections;
  detection = silence_limit(client) + server_silence + slack;
  connect = (connections + 1) * client.connect_timeout + slack;
  close = disconnect_timeout + slack;
  if (scenario.service == Service::rnbd) device = client.connect_timeout;
  request = (client.paths + 1) * (detection + close + 2 * application);
  server_rest = handshake + server_silence + 2 * (application + close);
  const Duration pause = client.reconnect_delay + client.reconnect_delay / 4;  // With its jitter.
  recovery = server_rest + detection + 3 * (connect + device + close + pause + relisten_interval);
}

Duration duration_bound(const Scenario& scenario) {
  const Estimator estimator(scenario, real_slack);
  return capped(estimator.total(scenario.steps) + estimator.ending());
}

}  // namespace verbstorm::scenario
