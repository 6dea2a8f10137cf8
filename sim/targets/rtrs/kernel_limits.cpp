#include "sim/targets/rtrs/kernel_limits.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sim/targets/kernel/fault.hpp"
#include "sim/targets/rtrs/yaml.hpp"

namespace verbstorm::scenario {
namespace {

constexpr Duration kernel_heartbeat_interval = 5s;
constexpr Duration kernel_connect_timeout = 30s;
constexpr Duration kernel_reconnect_delay = 31s;  // RNBD's delay, and RTRS's back-off.
constexpr int kernel_most_paths = 6;
constexpr std::uint32_t sector_size = 512;

// Pins the settings that the kernel does not let anyone choose, and keeps the first that was chosen anyway.
template <typename Settings>
class Pins {
 public:
  explicit Pins(Settings& settings) : settings_(settings) {}

  template <typename Value>
  void pin(std::string_view key, Value Settings::* member, Value kernels) {
    const Value given = std::exchange(settings_.*member, kernels);
    if (chosen.empty() && given != kernels && given != Settings().*member) chosen = key;
  }

  std::string_view chosen;

 private:
  Settings& settings_;
};

std::string_view pin_settings(ServerSettings& server) {
  Pins pins(server);
  pins.pin("heartbeat_interval", &ServerSettings::heartbeat_interval, kernel_heartbeat_interval);
  pins.pin("heartbeat_misses", &ServerSettings::heartbeat_misses, 5);
  pins.pin("handshake_timeout", &ServerSettings::handshake_timeout, ServerSettings().handshake_timeout);
  pins.pin("max_sessions", &ServerSettings::max_sessions, 0);
  pins.pin("max_connections", &ServerSettings::max_connections, 0);
  pins.pin("max_memory", &ServerSettings::max_memory, 0U);
  return pins.chosen;
}

std::string_view pin_settings(ClientSettings& client) {
  Pins pins(client);
  pins.pin("heartbeat_interval", &ClientSettings::heartbeat_interval, kernel_heartbeat_interval);
  pins.pin("heartbeat_misses", &ClientSettings::heartbeat_misses, 5);
  pins.pin("connect_timeout", &ClientSettings::connect_timeout, kernel_connect_timeout);
  pins.pin("reconnect_delay", &ClientSettings::reconnect_delay, kernel_reconnect_delay);
  pins.pin("io_connections", &ClientSettings::io_connections, ClientSettings().io_connections);
  pins.pin("poll_connections", &ClientSettings::poll_connections, 0);
  pins.pin("invalidate_reads", &ClientSettings::invalidate_reads, true);
  return pins.chosen;
}

std::string fixed_in_kernel(std::string_view key) {
  return fmt::format("the kernel does not let {0} be set; remove '{0}'", key);
}

// Each returns why not, or nothing.
class StepLimits {
 public:
  explicit StepLimits(const Scenario& scenario) : scenario_(scenario) {}

  std::string operator()(const Io& io) const {
    if (io.size == 0 || io.size % sector_size != 0)
      return "RNBD moves whole sectors; use a multiple of 512 bytes";
    if (io.header != Io::least_header) return "RNBD has a header of its own; remove 'header'";
    if (io.segments != 1 || io.via != Io::Via::io || io.zero_copy) {
      return "RNBD decides how a request travels; remove 'segments', 'via' and 'zero_copy'";
    }
    return {};
  }

  std::string operator()(const faults::Fault& fault) const try {
    if (!is_for_kernel(fault, scenario_)) return {};
    kernel::parse_fault(to_fields(fault));
    return std::holds_alternative<faults::RaiseEvent>(fault.action) ? "use the step remove_device" : "";
  } catch (const faults::BadFault& error) {
    return error.what();
  }
  std::string operator()(const Inject& inject) const { return (*this)(inject.fault); }

  std::string operator()(const Expect& expect) const {
    using enum Expect::Counter;
    if (is_kernel(expect.side) && expect.last_error != 0)
      return "the kernel does not tell a path's last error";
    for (const auto& [counter, count] : expect.counters) {
      const bool of_links = counter == link_ups || counter == link_downs;
      if (of_links && (is_kernel(expect.side) || expect.side == Side::server)) {
        return "RNBD keeps this side's link events to itself";
      }
      if (counter == inflight && is_kernel(expect.side))
        return "the kernel does not always count requests in flight";
    }
    return {};
  }

  std::string operator()(const StartServer& start) const {
    if (!start.settings) return {};
    if (start.settings->implementation != scenario_.server.implementation) {
      return "the server's implementation cannot change within a scenario";
    }
    ServerSettings settings = *start.settings;
    const std::string_view chosen = is_kernel(Side::server) ? pin_settings(settings) : "";
    return chosen.empty() ? "" : fixed_in_kernel(chosen);
  }

  std::string operator()(const Application&) const {
    return "the server's application is RNBD, which cannot be told to misbehave";
  }
  std::string operator()(const ScriptedPeer&) const { return "a scripted peer does not speak RNBD"; }
  std::string operator()(const RunOut&) const { return "only this project's stack can be made to run out"; }
  std::string operator()(const Probe&) const { return "probes are for this project's stack"; }
  std::string operator()(const Open& open) const { return open.name.empty() ? "" : "remove 'name'"; }
  std::string operator()(const auto&) const { return {}; }

 private:
  [[nodiscard]] bool is_kernel(Side side) const {
    return (side == Side::server ? scenario_.server.implementation : scenario_.client.implementation) ==
           Implementation::kernel;
  }

  const Scenario& scenario_;
};

std::optional<KernelRefusal> fit_settings(Scenario& scenario) {
  const std::string_view more = scenario.service != Service::rtrs ? "service"
                                : scenario.clients > 1            ? "clients"
                                : scenario.servers > 1            ? "servers"
                                                                  : "";
  if (uses_kernel(scenario) && !more.empty())
    return KernelRefusal{
        more, "",
        fmt::format("with the kernel as a peer, one client and one server speak RNBD; remove '{}'", more)};
  if (scenario.server.implementation == Implementation::kernel) {
    const std::string_view key = pin_settings(scenario.server);
    if (!key.empty()) return KernelRefusal{"server", key, fixed_in_kernel(key)};
  }
  if (scenario.client.implementation != Implementation::kernel) return std::nullopt;
  const std::string_view key = pin_settings(scenario.client);
  if (!key.empty()) return KernelRefusal{"client", key, fixed_in_kernel(key)};
  if (scenario.client.paths <= kernel_most_paths) return std::nullopt;
  return KernelRefusal{"client", "paths", fmt::format("the kernel maps at most {} paths", kernel_most_paths)};
}

}  // namespace

bool is_for_kernel(const faults::Fault& fault, const Scenario& scenario) {
  return (fault.side == Side::server || scenario.client.implementation == Implementation::kernel) &&
         (fault.side == Side::client || scenario.server.implementation == Implementation::kernel);
}

bool has_kernel_faults(const Scenario& scenario) {
  const auto for_kernel = [&](const faults::Fault& fault) { return is_for_kernel(fault, scenario); };
  bool found = std::ranges::any_of(scenario.faults, for_kernel);
  for_each_step(scenario.steps, [&](const Step& step) {
    if (const auto* inject = std::get_if<Inject>(&step.action)) found |= for_kernel(inject->fault);
  });
  return found;
}

std::vector<std::string> kernel_modules() {
  return {"rtrs_core", "rtrs_client", "rtrs_server", "rnbd_client", "rnbd_server"};
}

std::vector<std::string> kernel_modules(std::span<const Scenario> scenarios) {
  std::vector<std::string> modules = kernel_modules();
  for (const Side side : {Side::client, Side::server}) {
    const auto is_kernels = [side](const Scenario& scenario) {
      return is_for_kernel({.side = side}, scenario);
    };
    if (std::ranges::none_of(scenarios, is_kernels))
      std::erase_if(modules, [side](const std::string& module) { return module.ends_with(name(side)); });
  }
  return modules;
}

std::optional<KernelRefusal> fit_to_kernel(Scenario& scenario) {
  std::optional<KernelRefusal> refusal = fit_settings(scenario);
  const StepLimits limits(scenario);
  const bool kernel = uses_kernel(scenario);
  for (const faults::Fault& fault : scenario.faults) {
    if (kernel && !refusal && !limits(fault).empty()) refusal = {"faults", "", limits(fault)};
  }
  for_each_step(scenario.steps, [&](const Step& step) {
    const auto* start = std::get_if<StartServer>(&step.action);
    const bool brings_kernel =
        start && start->settings && start->settings->implementation == Implementation::kernel;
    const std::string why = kernel || brings_kernel ? std::visit(limits, step.action) : "";
    if (refusal || why.empty()) return;
    refusal = {"steps", "",
               fmt::format("with the kernel as a peer, '{}' cannot run: {}", to_yaml(step), why)};
  });
  return refusal;
}

}  // namespace verbstorm::scenario
