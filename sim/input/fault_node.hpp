#pragma once

#include <functional>

#include "sim/faults/fault.hpp"
#include "sim/input/document.hpp"

namespace verbstorm::input {

// A fault as a map of its keys, or as one text in the command line's form. `check` may throw BadFault, which
// is blamed on the key that it names. Throws InputError.
faults::Fault read_fault(const Node& node, const std::function<void(const faults::Fault&)>& check);

}  // namespace verbstorm::input
