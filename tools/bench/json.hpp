#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/bench/table.hpp"

namespace verbstorm::bench {

// Every number of a JSON file, by its pointer: "/jobs/0/read/iops".
std::map<std::string, double> numbers_in(const std::string& file);

std::string to_json(const std::vector<Row>& rows, const std::map<std::string, std::string>& conditions);

}  // namespace verbstorm::bench
