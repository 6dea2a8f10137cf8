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
  Convergence(const Scenario& scenario, Referee& referee, Endpoints& endpoints, Workload& workload,
              int client)
      : scenario_(scenario),
        client_(client),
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
      if (start.net >= deadline_ && fair) return complaint;
      if (!fair) deadline_ = referee_.now().net + referee_.bounds().recovery;
      rtrs::rt::runtime().sleep_until(rtrs::rt::now() + pause);
    }
  }

 private:
  std::string attempt() {
    Sessions& sessions = endpoints_.sessions;
    const int server = sessions.last_server(client_);
    if (const int error = endpoints_.servers.restore(server)) return failure("start_server", error);
    if (const std::shared_ptr<ClientDriver> session = sessions.find(client_)) {
      const bool bound_to_work = !unfit() && !contested();
      std::string complaint = restore_paths(*session, bound_to_work);
      if (complaint.empty()) complaint = try_io(session->opened.access);
      if (complaint.empty() || bound_to_work) return complaint;
      sessions.close(client_);
    }
    const Access access = contested() ? Access::read_only : Access::read_write;
    if (const int error = sessions.open({.client = client_, .server = server, .access = access}))
      return failure("open", error);
    return try_io(access);
  }

  std::string restore_paths(ClientDriver& session, bool bound_to_work) {
    Sessions& sessions = endpoints_.sessions;
    // RNBD waits for the answer to its reopen for as long as the path is up.
    const bool may_be_stuck = scenario_.service == Service::rnbd && lost_requests();
    const Duration patience = !bound_to_work ? referee_.bounds().slack
                              : may_be_stuck ? referee_.bounds().detection
                                             : deadline_ - referee_.now().net;
    const auto settled = [](const PathView& path) { return path.connected || path.gave_up; };
    std::vector<PathView> paths;
    if (!referee_.await(patience, [&] { return std::ranges::all_of(paths = session.paths(), settled); }) &&
        may_be_stuck)
      sessions.shake_off_requests(client_);
    if (paths.empty())
      return failure("add_path",
                     sessions.control(PathControl::Verb::add_path, client_ * scenario_.client.paths));
    for (const PathView& path : paths) {
      if (path.connected) continue;
      if (!path.gave_up) return fmt::format("path {} has not reconnected", path.number);
      if (const int error = sessions.control(PathControl::Verb::reconnect, path.number))
        return failure(fmt::format("reconnect of path {}", path.number), error);
    }
    return {};
  }

  std::string try_io(Access access) {
    const int paths = scenario_.client.paths;
    Io io{.count = 2 * paths, .depth = paths, .client = client_};
    if (scenario_.service == Service::rnbd) io.at = 0;
    if (access == Access::read_only) io.mix = Io::Mix::read;
    return failure("IO", workload_.run(io).first_error);
  }

  bool unfit() {
    const std::lock_guard guard(referee_);
    return (referee_.excuses.unfit & referee_.paths_of(client_)) != 0;
  }
  bool lost_requests() {
    const std::lock_guard guard(referee_);
    return (referee_.excuses.lost_requests() & referee_.paths_of(client_)) != 0;
  }

  // Another client may have taken its name or its device while it was away.
  [[nodiscard]] bool contested() const {
    bool found = false;
    for_each_step(scenario_.steps, [&](const Step& step) {
      const auto* open = std::get_if<Open>(&step.action);
      found |= open != nullptr && scenario_.clients > 1 && !(open->name.empty() && open->device.empty());
    });
    return found;
  }

  static std::string failure(std::string_view what, int error) {
    return error == 0 ? "" : fmt::format("{} fails with {}", what, errno_name(error));
  }

  const Scenario& scenario_;
  const int client_;
  Referee& referee_;
  Endpoints& endpoints_;
  Workload& workload_;
  Time deadline_;
};

// A server that lives long would run out of them.
void check_threads_are_joined(Referee& referee) {
  const auto unjoined = [&] {
    const std::lock_guard guard(referee);
    return referee.unjoined;
  };
  const std::vector<TaskId> ended = unjoined();
  const auto all_joined = [&] {
    const std::vector<TaskId> left = unjoined();
    return std::ranges::find_first_of(left, ended) == left.end();
  };
  if (!referee.await(referee.bounds().recovery, all_joined))
    referee.report("leak", "a thread of the stack has ended, and nothing joins it");
}

}  // namespace

void check_convergence(const Scenario& scenario, Referee& referee, Endpoints& endpoints, Workload& workload) {
  for (int client = 0; client < scenario.clients; ++client) {
    const std::string complaint = Convergence(scenario, referee, endpoints, workload, client).run();
    if (!complaint.empty()) referee.report("no-recovery", "with everything healed, " + complaint);
  }
  check_threads_are_joined(referee);
}

}  // namespace verbstorm::scenario
