#pragma once

#include "sim/targets/kernel/search/modules.hpp"
#include "tools/cli/command.hpp"

namespace verbstorm::tools {

// The user's changes to the kernel's modules: --patch and --module.
class ModuleChoice {
 public:
  void add_options(cli::Command& command);
  [[nodiscard]] bool given() const { return !patches_.empty() || !modules_.empty(); }
  // Call these after keep_piped_inputs().
  [[nodiscard]] kernel::Changes changes(const std::string& defect = "") const;
  // These options as they were given, with a space before each.
  [[nodiscard]] std::string words() const;

 private:
  std::vector<std::string> patches_;
  std::vector<std::string> modules_;
};

}  // namespace verbstorm::tools
