#pragma once

#include <string_view>

#include "sim/run/schedule.hpp"

// A fatal signal or a sanitizer's report, as a finding.
namespace verbstorm::run {

// In a worker: from now on they go to `observer`. A dying process cannot be trusted to read debug
// information, so the stacks of such a finding hold bare addresses.
void report_crashes_to(Observer& observer);

// In its supervisor, whose addresses are the same.
void resolve_addresses(Finding& finding);

// For a worker that died without a word. `status` is a shell's, and `errors` what it wrote to stderr.
// Throws RigBroke if that was a broken invariant.
Finding explain_death(int status, std::string_view errors);
// For one that had to be killed.
Finding explain_silence();

}  // namespace verbstorm::run
