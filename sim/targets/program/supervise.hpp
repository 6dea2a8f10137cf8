#pragma once

#include <string>
#include <vector>

#include "sim/targets/program/hang.hpp"
#include "sim/targets/program/processes.hpp"
#include "sim/targets/program/run.hpp"

namespace verbstorm::exec {

struct Ending {
  enum class How : std::uint8_t {
    finished,   // Perhaps leaving processes behind.
    hung,       // No process gets anywhere.
    endless,    // They do, and never finish.
    peer_gone,  // Those that are left wait for one that a fault made give up.
    escaped,    // A process uses RDMA unseen.
  };
  How how = How::finished;
  std::vector<std::string> remaining;  // The processes that were ended, or the one that escaped.
  std::vector<std::string> dismissed;  // Those that were ended earlier, for leaving a disconnect unanswered.
  std::optional<int> wait_status;      // The program's, if it ended by itself.
  Duration longest_quiet{};
  std::vector<Hung> hung;  // After `hung` or `endless`: each process that was still there.
};

// Runs the program until it ends, or has to be ended.
Ending supervise(const Launch& launch, const RunFolder& folder);

}  // namespace verbstorm::exec
