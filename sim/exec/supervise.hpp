#pragma once

#include <string>
#include <vector>

#include "sim/exec/launch.hpp"
#include "sim/exec/trial.hpp"

namespace verbstorm::exec {

struct Ending {
  enum class How : std::uint8_t {
    finished,   // Perhaps leaving processes behind.
    hung,       // Its processes have been asked why.
    endless,    // Likewise.
    peer_gone,  // Those that are left wait for one that a fault made give up.
    escaped,    // A process uses RDMA unseen.
  };
  How how = How::finished;
  std::vector<std::string> remaining;  // The processes that were ended, or the one that escaped.
  std::optional<int> wait_status;      // The program's, if it ended by itself.
  Duration longest_quiet{};
};

// Runs the program until it ends, or has to be ended.
Ending supervise(const Trial& trial, const RunFolder& folder);

}  // namespace verbstorm::exec
