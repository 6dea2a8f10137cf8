#pragma once

#include <string>

#include "sim/core/result.hpp"

// A run as it is told on a terminal. Text from users cannot move the cursor or change the colour.
namespace verbstorm::report {

struct Style {
  bool colour = false;
  bool always_stacks = false;
};

// Colour only if the descriptor is a terminal, TERM is not dumb and NO_COLOR is not set.
Style style_for(int descriptor);

// A run that failed gets the story of its first error on one screen, and any other run a headline and its
// reason. The remaining findings follow in brief. Ends with a newline.
std::string story(const RunResult& result, Style style = {});

// Every finding with all of its details and stacks, and the whole trace.
std::string full_story(const RunResult& result);

}  // namespace verbstorm::report
