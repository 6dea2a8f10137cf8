#pragma once

#include "fuzz/results.hpp"
#include "tools/verbstorm/output.hpp"

namespace verbstorm::tools {

// Prints what a campaign came to, finishes the output, and returns the exit status. Its findings must have
// been added to `output` already.
int conclude_campaign(const fuzz::Results& results, Output& output);

}  // namespace verbstorm::tools
