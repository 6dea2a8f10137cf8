#include "sim/targets/rtrs/player/expectation.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/core/units.hpp"

namespace verbstorm::scenario {
namespace {

class Expectation {
 public:
  Expectation(const Expect& expect, const Scenario& scenario, Endpoints& endpoints, Referee& referee)
      : expect_(expect),
        path_(expect.path < 0 ? -1 : expect.path % scenario.all_paths()),
        paths_(scenario.all_paths()),
        clients_(scenario.clients),
        endpoints_(endpoints),
        referee_(referee) {}

  std::string complaint() {
    look();
    if (std::string wrong = wrong_state(); !wrong.empty()) return wrong;
    for (const auto& [counter, wanted] : expect_.counters) {
      const std::uint64_t found = count(counter);
      if (found < wanted.least || found > wanted.most) return fmt::format("{} is {}", name(counter), found);
    }
    return wrong_error();
  }

 private:
  void look() {
    views_.clear();
    const auto add = [this](const auto& end) {
      if (end) std::ranges::copy(end->paths(), std::back_inserter(views_));
    };
    if (expect_.side == Side::server) std::ranges::for_each(endpoints_.servers.running(), add);
    for (int client = 0; client < clients_ && expect_.side != Side::server; ++client)
      add(endpoints_.sessions.find(client));
    if (path_ >= 0) std::erase_if(views_, [this](const PathView& view) { return view.number != path_; });
  }

  // A path that is not listed is disconnected.
  [[nodiscard]] std::string wrong_state() const {
    if (!expect_.state) return {};
    const bool wanted = *expect_.state == Expect::State::connected;
    if (wanted && views_.empty()) return "there is no such path";
    for (const PathView& view : views_) {
      const bool connected = std::ranges::any_of(
          views_, [&](const PathView& other) { return other.number == view.number && other.connected; });
      if (connected != wanted)
        return fmt::format("path {} is {}", view.number, connected ? "connected" : "disconnected");
    }
    return {};
  }

  std::uint64_t count(Expect::Counter counter) {
    if (counter == Expect::Counter::link_ups || counter == Expect::Counter::link_downs) {
      const std::lock_guard guard(referee_);
      return referee_.links.count(expect_.side, counter == Expect::Counter::link_ups);
    }
    constexpr std::uint64_t PathView::* members[] = {&PathView::reads,      &PathView::writes,
                                                     &PathView::inflight,   &PathView::failovers,
                                                     &PathView::reconnects, &PathView::failed_reconnects};
    std::uint64_t sum = 0;
    for (const PathView& view : views_) sum += view.*members[static_cast<std::size_t>(counter)];
    return sum;
  }

  std::string wrong_error() {
    if (expect_.last_error == 0) return {};
    const std::lock_guard guard(referee_);
    for (int path = 0; path < paths_; ++path) {
      const std::string_view found = referee_.last_error({expect_.side, path});
      if ((path_ >= 0 && path != path_) || found == errno_name(expect_.last_error)) continue;
      return found.empty() ? fmt::format("path {} has not failed", path)
                           : fmt::format("path {} last failed with {}", path, found);
    }
    return {};
  }

  const Expect& expect_;
  const int path_;
  const int paths_;
  const int clients_;
  Endpoints& endpoints_;
  Referee& referee_;
  std::vector<PathView> views_;
};

}  // namespace

std::string await_expectation(const Expect& expect, const Scenario& scenario, Endpoints& endpoints,
                              Referee& referee) {
  Expectation expectation(expect, scenario, endpoints, referee);
  std::string complaint;
  referee.await(
      expect.within, [&] { return (complaint = expectation.complaint()).empty(); }, &Clocks::undelayed);
  return complaint;
}

}  // namespace verbstorm::scenario
