#include "tools/verbstorm/module_choice.hpp"

#include "sim/input/text.hpp"
#include "sim/report/phrases.hpp"
#include "tools/verbstorm/piped_inputs.hpp"

namespace verbstorm::tools {

void ModuleChoice::add_options(cli::Command& command) {
  command.repeated_option("--patch", "FILE",
                          "Apply this patch to the kernel's source, and rebuild what it touches",
                          [this](const std::string& file) {
                            input::read(file);
                            patches_.push_back(file);
                          });
  command.repeated_option("--module", "FILE.ko",
                          "Use this build of a kernel module, or build the one in this folder",
                          [this](const std::string& file) { modules_.push_back(file); });
}

kernel::Changes ModuleChoice::changes(const std::string& defect) const {
  kernel::Changes changes{defect, patches_, modules_};
  for (std::string& patch : changes.patches) patch = lasting_name(patch);
  return changes;
}

std::string ModuleChoice::words() const {
  std::string words;
  for (const std::string& patch : changes().patches) words += " --patch " + report::path_word(patch);
  for (const std::string& module : modules_) words += " --module " + report::path_word(module);
  return words;
}

}  // namespace verbstorm::tools
