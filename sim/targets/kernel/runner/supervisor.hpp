#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sim/targets/kernel/runner/outside.hpp"

namespace verbstorm::kernel {

// Thrown once a finding is in the journal. The guest is of no further use.
struct Found {};

// Runs commands, and decides when one is stuck. It counts only time in which the guest is idle and no fault
// is still at work, so that a busy host or a long hold is never taken for a hang.
class Supervisor {
 public:
  Supervisor(const Control& control, Outside& outside, std::vector<std::string> modules, int time_scale);

  struct Ending {
    int status = 0;
    std::vector<std::string> last_words;
  };
  // `body` runs in a process of its own, in which the faults' key `step` is `step`. Throws Found.
  Ending run(const std::string& step, const std::function<int()>& body);
  Ending run_command(const std::string& step, const std::string& command);

  // Asks `done` until it is true. False if the modules have had all the time that they could need.
  bool await(const std::function<bool()>& done);
  // The same, but it gives up after this much idle time, as the modules see it.
  bool await_briefly(Duration limit, const std::function<bool()>& done);

  // From now on no fault fires, and none is left at work.
  void relent();
  // A finding with the stack of each task that waits in a module under test, or is in the process group.
  [[noreturn]] void report_waiters(const std::string& kind, const std::string& what, pid_t group = 0) const;

 private:
  class Patience;
  static bool await_with(Patience patience, const std::function<bool()>& done);

  const Control& control_;
  Outside& outside_;
  std::vector<std::string> modules_;
  int time_scale_;
  bool relented_ = false;
};

}  // namespace verbstorm::kernel
