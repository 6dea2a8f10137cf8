#pragma once

#include <rtrs/server.hpp>

namespace verbstorm::blk {

// Fits a server's paths into max_memory and into what this process may lock, so that no client can take
// what another's path needs. Unless `depth_is_fixed`, a queue depth at which not one path fits is lowered,
// and the log says so. Throws BadInput, with the remedy, if no path fits even then.
void fit_into_memory(rtrs::ServerOptions& options, bool depth_is_fixed);

}  // namespace verbstorm::blk
