#pragma once

#include "sim/guest/channel.hpp"

namespace verbstorm::host::agent {

// Runs the command to its end, passing its streams over the channel, then ends every process that it left.
Outcome run_command(Channel& channel, const Attachment& attachment, const Request& request);

}  // namespace verbstorm::host::agent
