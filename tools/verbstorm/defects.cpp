#include <fmt/core.h>

#include <algorithm>

#include "sim/targets/kernel/search/modules.hpp"
#include "tools/verbstorm/subcommand.hpp"
#include "tools/verbstorm/variants.hpp"

namespace verbstorm::tools {
namespace {

int list_defects(const auto& defects) {
  std::size_t width = 0;
  for (const auto& defect : defects) width = std::max(width, defect.id.size());
  for (const auto& defect : defects) fmt::print("{:{}}  {}\n", defect.id, width, defect.summary);
  return 0;
}

const Subcommand defects_command(
    "defects", "List the historical bugs that --defect can put back", [](cli::Command& command) {
      command.example(
          "verbstorm defects\nverbstorm fuzz --defect \"$(verbstorm defects | awk 'NR == 1 {print $1}')\"");
      auto& of_kernel = command.make<bool>();
      command.flag("--kernel", "List those for `verbstorm kernel`", of_kernel);
      command.action([&] {
        return of_kernel ? list_defects(kernel::available_defects()) : list_defects(available_defects());
      });
    });

}  // namespace
}  // namespace verbstorm::tools
