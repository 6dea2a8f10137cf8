#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "sim/targets/rtrs/scenario.hpp"

namespace verbstorm::scenario {

// These two throw BadInput: "file:line:column: what is wrong; the likely fix". A file with no name takes
// its stem.
Scenario load_scenario(const std::filesystem::path& file);
Scenario parse_scenario(std::string_view text, const std::string& file_name);

// Leaves out what is at its default. Parsing the result gives the same value.
std::string to_yaml(const Scenario& scenario);
// On one line: "io: {count: 16, size: 4KiB}".
std::string to_yaml(const Step& step);

// The JSON Schema of a scenario file.
std::string json_schema();

}  // namespace verbstorm::scenario
