#pragma once

#include <string>

#include "sim/core/result.hpp"

// A run as it is told on a terminal. Text from users cannot move the cursor or change the colour.
namespace verbstorm::report {

struct Style {
  bool colour = false;
};

// Colour only if the descriptor is a terminal, and NO_COLOR is not set.
Style style_for(int descriptor);

// One line for a run that passed, was skipped or broke. Otherwise the story of its first error on one
// screen, and its other findings in brief. Ends with a newline.
std::string story(const RunResult& result, Style style = {});

// Every finding with all of its details and stacks, and the whole trace.
std::string full_story(const RunResult& result);

}  // namespace verbstorm::report
