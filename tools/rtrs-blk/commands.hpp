#pragma once

#include "tools/cli/command.hpp"

namespace verbstorm::blk {

void define_serve(cli::Command command);
void define_read(cli::Command command);
void define_write(cli::Command command);
void define_bench(cli::Command command);

}  // namespace verbstorm::blk
