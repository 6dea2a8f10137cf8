#pragma once

#include "sim/targets/program/preload/session.hpp"

namespace verbstorm::exec {

// Takes over the fatal signals that the program has left alone, so that a crash comes with its stack. The
// program still reads them as having their default action, and still dies of them.
void catch_crashes();

}  // namespace verbstorm::exec
