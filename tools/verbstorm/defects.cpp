#include <fmt/core.h>

#include <algorithm>

#include "tools/verbstorm/subcommand.hpp"
#include "tools/verbstorm/variants.hpp"

namespace verbstorm::tools {
namespace {

int list_defects() {
  const std::vector<Defect> defects = available_defects();
  std::size_t width = 0;
  for (const Defect& defect : defects) width = std::max(width, defect.id.size());
  for (const Defect& defect : defects) fmt::print("{:{}}  {}\n", defect.id, width, defect.summary);
  return 0;
}

const Subcommand defects_command(
    "defects", "List the historical bugs that --defect can put back", [](cli::Command& command) {
      command.example(
          "verbstorm defects\nverbstorm fuzz --defect \"$(verbstorm defects | awk 'NR == 1 {print $1}')\"");
      command.action(list_defects);
    });

}  // namespace
}  // namespace verbstorm::tools
