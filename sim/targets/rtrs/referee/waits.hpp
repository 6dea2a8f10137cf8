#pragma once

#include <optional>

#include "sim/core/ops.hpp"
#include "sim/targets/rtrs/referee/common.hpp"

// Bounds on how long the client may take. `slack` is the time that work itself may need.
namespace verbstorm::scenario {

// A connect that has been answered or refused does not wait out its timeout.
class ConnectTimeCheck {
 public:
  ConnectTimeCheck(const Report& report, Duration slack) : report_(report), slack_(slack) {}

  void calling(Op op, Label label);
  void failed(Op op, Label label, Clocks now);
  // A CM event or a message reached the client. `what` is a string literal.
  void answered(std::string_view what, Label label, Clocks now);
  void timed_out(Label label, Clocks now);

 private:
  struct Attempt {
    std::string_view answer;  // Empty while the client has reason to wait.
    Time answered_at{};
  };

  const Report& report_;
  Duration slack_;
  PerEnd<Attempt> attempts_;
};

// Requests leave a failed path at once, whatever timers are running.
class FailoverTimeCheck {
 public:
  FailoverTimeCheck(const Report& report, Duration slack) : report_(report), slack_(slack) {}

  void changed(const Transition& change, Clocks now);
  void failed_over(Clocks now);

 private:
  const Report& report_;
  Duration slack_;
  // The note does not say where a request came from, so the latest failure is given the benefit.
  std::optional<Time> last_failure_;
};

// Closing waits for no timer but the one that bounds an orderly disconnect.
void check_close_time(std::string_view what, Duration took, Duration bound, const Report& report);

}  // namespace verbstorm::scenario
