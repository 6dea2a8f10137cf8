#pragma once

#include <string>
#include <vector>

#include "tools/cli/command.hpp"

namespace verbstorm::tools {

// Each subcommand's file defines one of these at namespace scope.
struct Subcommand {
  Subcommand(const char* name, const char* summary, void (*define)(cli::Command&));
};

// The command line as it was given, the program first, for running it again in the guest or on a defect.
std::vector<std::string>& own_arguments();

}  // namespace verbstorm::tools
