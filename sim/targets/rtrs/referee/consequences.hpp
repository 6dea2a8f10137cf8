#pragma once

#include <vector>

#include "sim/core/ops.hpp"
#include "sim/targets/rtrs/referee/common.hpp"

namespace verbstorm::scenario {

// When a call fails that a path cannot do without, the path is given up at once. Otherwise a later
// call, a heartbeat or a timeout would clear up later, and hide that the failure was ignored.
class ConsequenceCheck {
 public:
  ConsequenceCheck(const Report& report, Duration slack) : report_(report), slack_(slack) {}

  bool is_vital(Op op, int error, Label label, TaskId task);
  void failed(std::string_view what, Label label, TaskId task, Clocks now);  // `what` is a string literal.
  void calling(Op op, Label label, TaskId task);
  // A path's last error is what took it down, so the task that notes one must do that next.
  void noted_error(TaskId task);
  void changed(const Transition& change, TaskId task, Clocks now);

 private:
  struct End {
    int going_down = 0;  // The server may have several paths between the same addresses.
    std::string_view failure;
    Time failed_at{};
    TaskId failed_in = 0;
    TaskId connector = 0;  // Until it has connected.
  };

  const Report& report_;
  Duration slack_;
  PerEnd<End> ends_;
  std::vector<TaskId> noting_;
};

}  // namespace verbstorm::scenario
