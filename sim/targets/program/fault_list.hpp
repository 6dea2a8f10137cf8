#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/faults/fault.hpp"

// Faults for an unmodified program, which has no sides, paths or `alloc`. These throw BadInput.
namespace verbstorm::exec {

faults::Fault parse_program_fault(std::string_view spec);

// 0 is never.
Duration parse_timeout(std::string_view text);

// YAML, as under a scenario's `faults:`, with that key or without; or one command-line fault on each line.
std::vector<faults::Fault> parse_fault_list(std::string_view bytes, const std::string& file_name);

}  // namespace verbstorm::exec
