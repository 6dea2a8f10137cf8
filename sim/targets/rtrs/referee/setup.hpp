#pragma once

#include <vector>

#include "sim/core/ops.hpp"
#include "sim/targets/rtrs/referee/common.hpp"

namespace verbstorm::scenario {

// A set-up that failed is not passed off as a success, nor the other way round.
class SetupCheck {
 public:
  explicit SetupCheck(const Report& report) : report_(report) {}

  // A task that could not make an object must make it after all before it offers the connection to its peer.
  void calling(Op op, TaskId task);
  void returned(Op op, TaskId task, int error);

  [[nodiscard]] bool misses_any() const { return !missing_.empty(); }

  void changed(const Transition& change);
  // Taken before a call that connects, and shown again if that call says it succeeded.
  using Mark = std::uint64_t;
  [[nodiscard]] Mark mark() const { return changes_; }
  void succeeded(std::string_view call, int path, Mark before);
  void failed(std::string_view call, int path, Mark before, int error);

 private:
  const Report& report_;
  std::vector<std::pair<TaskId, Op>> missing_;
  std::uint64_t changes_ = 0;
  PerEnd<Mark> last_connect_;
  PerEnd<Mark> last_end_;  // Of an attempt that failed, or of the path.
};

}  // namespace verbstorm::scenario
