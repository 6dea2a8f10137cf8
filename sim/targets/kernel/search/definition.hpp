#pragma once

#include <string>

#include "sim/input/codec.hpp"
#include "sim/targets/kernel/plan.hpp"

namespace verbstorm::kernel {

// Of the targets that ship.
std::vector<std::string> target_names();

// `target` is one of those, or a file. Throws BadInput.
Definition load_definition(const std::string& target);
Definition parse_definition(std::string_view bytes, const std::string& file_name);

input::Codec definition_codec(Definition& definition);

}  // namespace verbstorm::kernel
