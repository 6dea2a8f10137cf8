#pragma once

#include <rtrs/server.hpp>

#include "sim/targets/rtrs/scenario.hpp"

namespace verbstorm::scenario::rnbd {

// Answers as an RNBD server that has no device open, and gets one thing wrong that a client must refuse.
void answer_with_lie(ServerSettings::Lie lie, rtrs::Request request);

}  // namespace verbstorm::scenario::rnbd
