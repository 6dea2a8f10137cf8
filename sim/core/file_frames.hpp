#pragma once

#include <vector>

#include "sim/core/stack.hpp"

namespace verbstorm {

// Resolves frames that hold only a module and an offset, such as another process's, from the modules' files.
std::vector<Frame> symbolise_from_files(const std::vector<Frame>& bare);

}  // namespace verbstorm
