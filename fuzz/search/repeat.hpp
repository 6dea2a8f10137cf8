#pragma once

#include "fuzz/search/shrink.hpp"

// From a failure to the smallest case that repeats it, and from its file back to the failure.
namespace verbstorm::fuzz {

struct Evidence {
  run::Case what;  // With its choices, if they were recorded.
  RunResult result;
  run::Recording recording;
};

// Shrinks, and sets result.reproduced. A failure that comes again as another error has been repeated. One
// that does not come again is returned as it was seen.
Evidence investigate(Pool& pool, Failing seen, std::uint64_t shrink_runs);

// Throws BadInput.
run::Schedule recorded_schedule(const run::Recording& recording);
// A run that does not fail as recorded has the verdict "error", with the difference as its reason.
RunResult replay(run::Target& target, const run::Input& input, std::uint64_t seed,
                 const run::Recording& recording);

// What any saved finding says of the run that it came from.
run::Recording recording_of(const run::Target& target, const RunResult& failed);

}  // namespace verbstorm::fuzz
