#pragma once

#include <string>

#include "sim/core/result.hpp"

// When two failures are taken to be one bug.
namespace verbstorm::fuzz {

// Its kind and its place in the source, or else its words without their numbers.
std::string cause_of(const Finding& error);
// The same for the first error of a failed run, which may be untraced and so know only an address.
std::string identity_of(const RunResult& failed);

}  // namespace verbstorm::fuzz
