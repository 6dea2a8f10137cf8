#pragma once

#include <string>
#include <vector>

// Variants of the RTRS library, each with one historical bug put back.
namespace verbstorm::tools {

struct Defect {
  std::string id;
  std::string summary;
};

// Those that were built, by id.
std::vector<Defect> available_defects();

// Returns once the process runs on that variant, or on the correct library if `id` is empty. To get there it
// may execute the command line again. Throws BadInput for an unknown id.
void load_defect(const std::string& id);

// Differs whenever the code of this program, or of the RTRS library that it has loaded, does.
std::string build_id();

}  // namespace verbstorm::tools
