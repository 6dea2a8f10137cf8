#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace verbstorm {

// How often each thing was reached, by category: coverage["fault"]["ibv_create_cq fail"].
using Coverage = std::map<std::string, std::map<std::string, std::uint64_t>>;

}  // namespace verbstorm
