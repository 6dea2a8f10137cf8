#pragma once

#include "sim/run/target.hpp"
#include "sim/targets/program/launch.hpp"

namespace verbstorm::exec {

// One run of a program, as YAML. Read back, it is lenient and its output is captured.
struct FindingFile {
  run::Heading heading;
  Launch launch;
  std::vector<std::string> suppressions;
};

std::string to_yaml(FindingFile file);
// Nothing if the text is some other kind of YAML file. Throws BadInput.
std::optional<FindingFile> parse_finding_file(std::string_view bytes, const std::string& file_name);

}  // namespace verbstorm::exec
