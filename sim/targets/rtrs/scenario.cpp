#include "sim/targets/rtrs/scenario.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace verbstorm::scenario {
namespace {

struct Namer {
  std::string_view operator()(const Open& /*step*/) const { return "open"; }
  std::string_view operator()(const Close& /*step*/) const { return "close"; }
  std::string_view operator()(const PathControl& step) const {
    static constexpr std::string_view names[] = {"add_path", "remove_path", "disconnect", "reconnect"};
    return names[static_cast<std::size_t>(step.verb)];
  }
  std::string_view operator()(const SetPolicy& /*step*/) const { return "policy"; }
  std::string_view operator()(const Io& /*step*/) const { return "io"; }
  std::string_view operator()(const WaitIo& /*step*/) const { return "wait_io"; }
  std::string_view operator()(const NetworkChange& step) const {
    static constexpr std::string_view names[] = {"link_down", "link_up",       "remove_route",
                                                 "add_route", "remove_device", "add_device",
                                                 "blackhole", "loss",          "heal"};
    return names[static_cast<std::size_t>(step.verb)];
  }
  std::string_view operator()(const StopServer& step) const {
    return step.crash ? "crash_server" : "stop_server";
  }
  std::string_view operator()(const StartServer& /*step*/) const { return "start_server"; }
  std::string_view operator()(const Application& /*step*/) const { return "application"; }
  std::string_view operator()(const ScriptedPeer& step) const {
    return step.role == Side::server ? "scripted_server" : "scripted_client";
  }
  std::string_view operator()(const Disk& /*step*/) const { return "disk"; }
  std::string_view operator()(const Probe& /*step*/) const { return "probe"; }
  std::string_view operator()(const RunOut& /*step*/) const { return "run_out"; }
  std::string_view operator()(const Sleep& /*step*/) const { return "sleep"; }
  std::string_view operator()(const Inject& /*step*/) const { return "inject"; }
  std::string_view operator()(const Expect& /*step*/) const { return "expect"; }
  std::string_view operator()(const Converge& /*step*/) const { return "converge"; }
  std::string_view operator()(const Parallel& /*step*/) const { return "parallel"; }
  std::string_view operator()(const Repeat& /*step*/) const { return "repeat"; }
};

bool removes_hardware(const Scenario& scenario) {
  bool found = false;
  for_each_step(scenario.steps, [&](const Step& step) {
    const auto* change = std::get_if<NetworkChange>(&step.action);
    found |= change != nullptr && change->verb == NetworkChange::Verb::remove_device && change->hardware;
  });
  return found;
}

}  // namespace

bool Parallel::operator==(const Parallel&) const = default;
bool Repeat::operator==(const Repeat&) const = default;
bool Step::operator==(const Step&) const = default;

NetworkShape network_shape(const Scenario& scenario) {
  const ClientSettings& client = scenario.client;
  return {scenario.all_paths(), client.devices == 0 ? client.paths : std::min(client.devices, client.paths),
          client.ipv6};
}

std::vector<int> servers_of(const Scenario& scenario, int client) {
  std::vector<int> servers;
  for_each_step(scenario.steps, [&](const Step& step) {
    const auto* open = std::get_if<Open>(&step.action);
    if (open != nullptr && open->client % scenario.clients == client)
      servers.push_back(open->server % scenario.servers);
  });
  if (servers.empty()) servers.push_back(0);
  return servers;
}

bool uses_kernel(const Scenario& scenario) {
  return scenario.client.implementation == Implementation::kernel ||
         scenario.server.implementation == Implementation::kernel;
}

std::optional<std::string> why_skipped(const Scenario& scenario, Backend backend, std::string_view profile) {
  for (const Skip& skip : scenario.skip) {
    const std::string_view where = skip.where;
    if (where == name(backend) ||
        (backend == Backend::sim && where.starts_with("sim-") && where.substr(4) == profile)) {
      return skip.reason;
    }
  }
  if (backend != Backend::rxe && uses_kernel(scenario))
    return "the kernel's RTRS runs only on the rxe backend";
  // A lenient scenario makes do with a soft removal.
  if (backend != Backend::sim && !scenario.lenient && removes_hardware(scenario)) {
    return "only the simulator can remove a device as hardware does";
  }
  return std::nullopt;
}

std::string_view name(const Step& step) {
  return std::visit(Namer{}, step.action);
}

Steps step_kinds() {
  Steps kinds{{Open{}}, {Close{}}};
  for (int verb = 0; verb <= static_cast<int>(PathControl::Verb::reconnect); ++verb) {
    kinds.push_back({PathControl{static_cast<PathControl::Verb>(verb)}});
  }
  kinds.insert(kinds.end(), {{SetPolicy{}}, {Io{}}, {WaitIo{}}});
  for (int verb = 0; verb <= static_cast<int>(NetworkChange::Verb::heal); ++verb) {
    kinds.push_back({NetworkChange{static_cast<NetworkChange::Verb>(verb)}});
  }
  kinds.insert(kinds.end(), {{StopServer{}},
                             {StopServer{true}},
                             {StartServer{}},
                             {Application{}},
                             {Disk{}},
                             {Probe{}},
                             {RunOut{}},
                             {ScriptedPeer{Side::client}},
                             {ScriptedPeer{Side::server}},
                             {Sleep{}},
                             {Inject{}},
                             {Expect{}},
                             {Converge{}},
                             {Parallel{}},
                             {Repeat{}}});
  return kinds;
}

std::string_view name(Expect::Counter counter) {
  static constexpr std::string_view names[Expect::counter_kinds] = {
      "reads",    "writes",    "inflight", "failovers", "reconnects", "failed_reconnects",
      "link_ups", "link_downs"};
  return names[static_cast<std::size_t>(counter)];
}

std::string to_string(Count count) {
  if (count.least == count.most) return std::to_string(count.least);
  return count.most == Count{}.most ? fmt::format("{}..", count.least)
                                    : fmt::format("{}..{}", count.least, count.most);
}

}  // namespace verbstorm::scenario
