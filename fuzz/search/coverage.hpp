#pragma once

#include <string>

#include "sim/core/coverage.hpp"

// What a campaign reached, and what it never did.
namespace verbstorm::fuzz {

// "faults 310 of 342, states 11 of 11, transitions 20 of 21"
std::string coverage_summary(const Coverage& coverage);
// Every entry with its count, those never reached first.
std::string coverage_report(const Coverage& coverage);

}  // namespace verbstorm::fuzz
