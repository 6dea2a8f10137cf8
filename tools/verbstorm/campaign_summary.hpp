#pragma once

#include "fuzz/search/results.hpp"
#include "tools/verbstorm/output.hpp"

namespace verbstorm::tools {

// What --json holds.
enum class JsonFormat : std::uint8_t { campaign, each_result };

// Prints what a campaign came to, finishes the output, and returns the exit status. Its findings must have
// been added to `output` already.
int conclude_campaign(const fuzz::Results& results, Output& output, JsonFormat json);

// The same, but leaves the output unfinished.
void summarise_campaign(const fuzz::Results& results, Output& output, JsonFormat json);

}  // namespace verbstorm::tools
