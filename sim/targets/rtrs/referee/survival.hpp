#pragma once

#include <algorithm>
#include <optional>

#include "sim/targets/rtrs/referee/common.hpp"

// A path survives what it is configured to tolerate.
namespace verbstorm::scenario {

using PathSet = std::uint32_t;  // One bit for each path.
inline constexpr PathSet every_path = (1U << max_paths) - 1;
constexpr PathSet only(int path) {
  return path < 0 || path >= max_paths ? every_path : 1U << path;
}

constexpr PathSet paths_of(int client, int paths_each) {
  return ((1U << paths_each) - 1) << (client * paths_each);
}

// The paths that use the same link and devices as this one.
constexpr PathSet sharing_link(const NetworkShape& shape, int path) {
  if (path < 0) return every_path;
  PathSet paths = 0;
  for (int each = path % shape.links; each < shape.paths; each += shape.links) paths |= only(each);
  return paths;
}

// The heartbeat kills a path only after as much silence as it is set to allow.
class HeartbeatCheck {
 public:
  HeartbeatCheck(const Report& report, Duration slack) : report_(report), slack_(slack) {}

  void configure(Side side, Duration interval, int misses);
  // The server may have several paths between the same addresses, and one's traffic is not another's. Each
  // has a task that polls for it, which is the one that brings it to CONNECTED.
  void received(Label label, TaskId task, Clocks now);
  void changed(const Transition& change, TaskId task, Clocks now);
  void lost(Label label, Clocks now);

 private:
  struct End {
    int connected = 0;
    bool shared = false;
    TaskId connector = 0;
    // The last sign of life may not have been taken in yet. The one before, if clearly earlier, has.
    std::optional<Clocks> last;
    std::optional<Clocks> earlier;
  };
  struct Tolerance {
    Duration interval{};
    int misses = 0;
  };
  [[nodiscard]] const Tolerance& tolerance(Label label) const {
    return tolerances_[label.side == Side::server];
  }
  [[nodiscard]] Duration margin(Label label) const { return std::min(slack_, tolerance(label).interval / 2); }

  const Report& report_;
  Duration slack_;
  Tolerance tolerances_[2];
  PerEnd<End> ends_;
};

// A connected path goes down only if something was done to it.
class DisconnectCheck {
 public:
  DisconnectCheck(const Report& report, Duration slack) : report_(report), slack_(slack) {}

  // Holding things back for less than this is no cause.
  void tolerate(Duration delay) { tolerated_delay_ = std::min(tolerated_delay_, delay); }
  void begin_cause(PathSet paths);
  void end_cause(PathSet paths, Clocks now);
  // Something has been done to it since it began to connect.
  [[nodiscard]] bool disturbed(int path) const;
  // A new path has begun to connect, which no change of state shows.
  void connecting(Label label, Clocks now);
  void changed(const Transition& change, Clocks now);

 private:
  struct Path {
    int causes = 0;
    std::optional<Time> last_cause;
    std::optional<Clocks> began;
    std::optional<Time> came_up_late;
  };

  const Report& report_;
  Duration slack_;
  Duration tolerated_delay_ = Duration::max();
  Path paths_[max_paths];
};

}  // namespace verbstorm::scenario
