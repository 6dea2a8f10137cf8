#include "sim/targets/rtrs/player/convergence.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/core/units.hpp"

namespace verbstorm::scenario {
namespace {

// The faults are gone, but what they did may take time to show: a path can look connected while its other end
// is dead, and the server can hold on to an old one. So each stage is tried again until the bound has passed.
class Convergence {
 public:
  Convergence(const Scenario& scenario, Referee& referee, Endpoints& endpoints, Workload& workload)
      : scenario_(scenario),
        referee_(referee),
        endpoints_(endpoints),
        workload_(workload),
        deadline_(referee.now().net + referee.bounds().recovery) {}

  // Empty if it converged.
  std::string run() {
    for (Duration pause = 10ms;; pause = std::min<Duration>(2 * pause, referee_.simulated() ? 4s : 250ms)) {
      const Clocks start = referee_.now();
      std::string complaint = attempt();
      if (complaint.empty()) return {};
      // An attempt that was held back proves nothing, and what the hold broke needs time to mend as well.
      const bool fair =
          referee_.now().held() - start.held() <=
          std::max<Duration>(std::min(referee_.bounds().shortest_timer, scenario_.client.connect_timeout) / 2,
                             500us);
      if (hopeless_ || (start.net >= deadline_ && fair)) return complaint;
      if (!fair) deadline_ = referee_.now().net + referee_.bounds().recovery;
      rtrs::rt::runtime().sleep_until(rtrs::rt::now() + pause);
    }
  }

 private:
  std::string attempt() {
    if (const int error = endpoints_.ensure_real_server()) return failure("start_server", error);
    std::shared_ptr<ClientDriver> session = endpoints_.session();
    std::string complaint = session ? restore_paths(*session) : "";
    if (session && complaint.empty()) complaint = try_io();
    const Referee::Excuses excuses = current_excuses();
    if (session && (complaint.empty() || !(excuses.scripted || excuses.server_changed))) return complaint;
    // A session is not bound to work with a server that is not as it first found it.
    endpoints_.close();
    if (const int error = endpoints_.open(scenario_.client.paths)) return failure("open", error);
    return try_io();
  }

  std::string restore_paths(ClientDriver& session) {
    const auto settled = [](const PathView& path) { return path.connected || path.gave_up; };
    const Referee::Excuses before = current_excuses();
    const Duration patience =
        before.scripted || before.server_changed ? referee_.bounds().slack : deadline_ - referee_.now().net;
    std::vector<PathView> paths;
    referee_.await(patience, [&] { return std::ranges::all_of(paths = session.paths(), settled); });
    if (paths.empty()) return failure("add_path", endpoints_.control(PathControl::Verb::add_path, 0));
    for (const PathView& path : paths) {
      if (path.connected) continue;
      if (!path.gave_up) return fmt::format("path {} has not reconnected", path.number);
      if (!may_give_up(path.number)) {
        hopeless_ = true;
        return fmt::format("path {} has stopped trying to reconnect, though it has no limit", path.number);
      }
      if (const int error = endpoints_.control(PathControl::Verb::reconnect, path.number)) {
        return failure(fmt::format("reconnect of path {}", path.number), error);
      }
    }
    return {};
  }

  bool may_give_up(int path) {
    const Referee::Excuses excuses = current_excuses();
    return scenario_.client.max_reconnect_attempts >= 0 || excuses.scripted || excuses.server_changed ||
           (excuses.may_give_up & only(path)) != 0;
  }

  std::string try_io() {
    const int paths = scenario_.client.paths;
    return failure("IO", workload_.run({.count = 2 * paths, .depth = paths}).first_error);
  }

  Referee::Excuses current_excuses() {
    const std::lock_guard guard(referee_);
    return referee_.excuses;
  }

  static std::string failure(std::string_view what, int error) {
    return error == 0 ? "" : fmt::format("{} fails with {}", what, errno_name(error));
  }

  const Scenario& scenario_;
  Referee& referee_;
  Endpoints& endpoints_;
  Workload& workload_;
  Time deadline_;
  bool hopeless_ = false;
};

}  // namespace

void check_convergence(const Scenario& scenario, Referee& referee, Endpoints& endpoints, Workload& workload) {
  const std::string complaint = Convergence(scenario, referee, endpoints, workload).run();
  if (!complaint.empty()) referee.report("no-recovery", "with everything healed, " + complaint);
}

}  // namespace verbstorm::scenario
