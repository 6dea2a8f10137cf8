#pragma once

#include <string>

#include "fuzz/tally.hpp"

// What a campaign reached, and what it never did.
namespace verbstorm::fuzz {

// Lists, with a count of 0, each fault, state and transition that could have been reached and was not.
void add_unreached(Coverage& coverage);

// "faults 310 of 342, states 11 of 11, transitions 20 of 21"
std::string reach_summary(const Coverage& coverage);
// Every entry with its count, those never reached first.
std::string reach_report(const Coverage& coverage);

}  // namespace verbstorm::fuzz
