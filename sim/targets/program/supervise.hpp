#pragma once

#include <string>
#include <vector>

#include "sim/targets/program/processes.hpp"
#include "sim/targets/program/verdict/hang.hpp"

namespace verbstorm::exec {

// Linux ends a disconnect that the peer does not answer after 77 s.
inline constexpr Duration longest_disconnect = std::chrono::seconds(90);

class RealOutages;

struct Ending {
  enum class How : std::uint8_t {
    finished,   // Perhaps leaving processes behind.
    hung,       // No process gets anywhere.
    endless,    // They do, and never finish.
    peer_gone,  // Those that are left wait for one that a fault made give up, or cut them off from.
    escaped,    // A process uses RDMA unseen.
  };
  How how = How::finished;
  std::vector<std::string> remaining;  // The processes that were ended, or the one that escaped.
  std::vector<std::string> dismissed;  // Those that were ended earlier, for leaving a disconnect unanswered.
  std::optional<int> wait_status;      // The program's, if it ended by itself.
  std::optional<int> server_status;    // The same.
  bool never_listened = false;         // So the program was not started.
  Time time{};
  Duration longest_quiet{};
  std::vector<Hung> hung;  // After `hung` or `endless`: each process that was still there.

  std::vector<pid_t> stopped;  // Those of a server that were still running when it was asked to stop.

  // From the simulator.
  bool server_was_idle = false;  // For so long before that, that no timer of its own is likely to be left.
  std::vector<pid_t> exited_in_haste;  // While another of their threads was about to go on.
  Time first_long_pause = never;
  struct Pause {
    pid_t process;
    pid_t thread;
    Time start;
    Duration length;
    std::string place;
  };
  std::vector<Pause> pauses;
  bool disturbed = false;  // The search held a thread back for so long that the program may have timed out.
  std::uint64_t digest = 0;
  std::string refusal;  // Why the run could not go on.
};

// Runs the program until it ends, or has to be ended.
Ending supervise(const Launch& launch, const RunFolder& folder, RealOutages* outages);

// Whether the faults that have fired leave a correct program waiting, with nothing to tell it why.
bool may_wait_for_ever(const Launch& launch, const Board& board);
// Whether a run that gets no further has hung, as opposed to being left waiting by a peer that has given up.
// `left` are the processes that are still there.
bool has_hung(const Launch& launch, const RunFolder& folder, std::span<const Hung> left, bool peer_has_gone);

}  // namespace verbstorm::exec
