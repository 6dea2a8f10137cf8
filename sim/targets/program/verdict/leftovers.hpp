#pragma once

#include "sim/targets/program/shared/inventory.hpp"
#include "sim/targets/program/supervise.hpp"

// Leaks that only an error path has. An object that is left at the end counts if the clean run leaves none
// from the same place, and if the process can be seen to have abandoned it. That is so when it
//  - cleaned up before it exited, and went past the object to an older one;
//  - returned an error from the function that made it, and on out of main;
//  - succeeded in the end, with another object from the same place; or
//  - is a server that still holds it long after its client has gone.
// A process that just exits when something fails has abandoned nothing, and nor has one that was never told.
namespace verbstorm::exec {

// The entries of Launch::usual_leftovers for one process of the clean run.
std::vector<std::string> describe_leftovers(const ProcessRecord& slot, const JournalContents& journal,
                                            const Ending& ending);

// Whether the process holds anything that the clean run does not leave.
bool has_unusual_objects(const Launch& launch, const ProcessRecord& slot, const JournalContents& journal);

// `signalled` says that another process of the test sent it a signal.
std::optional<Finding> find_error_path_leak(const Launch& launch, const Board& board,
                                            const ProcessRecord& slot, const JournalContents& journal,
                                            const Ending& ending, bool signalled);

}  // namespace verbstorm::exec
