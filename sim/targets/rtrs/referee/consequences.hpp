#pragma once

#include "sim/core/ops.hpp"
#include "sim/targets/rtrs/referee/common.hpp"

namespace verbstorm::scenario {

// When a call fails that a path cannot do without, the path is given up at once. Otherwise a heartbeat or a
// timeout would clear up later, and hide that the failure was ignored.
class ConsequenceCheck {
 public:
  ConsequenceCheck(const Report& report, Duration slack) : report_(report), slack_(slack) {}

  void failed(Op op, int error, Label label, Clocks now);
  void changed(const Transition& change, Clocks now);

 private:
  struct End {
    int going_down = 0;  // The server may have several paths between the same addresses.
    std::string_view failure;
    Time failed_at{};
  };

  const Report& report_;
  Duration slack_;
  PerEnd<End> ends_;
};

}  // namespace verbstorm::scenario
