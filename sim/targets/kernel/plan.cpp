#include "sim/targets/kernel/plan.hpp"

#include "sim/targets/kernel/fault.hpp"

namespace verbstorm::kernel {

std::vector<std::string> Definition::module_names() const {
  std::vector<std::string> names;
  names.reserve(modules.size());
  for (const std::string& module : modules) names.push_back(module_name(module.substr(0, module.find(' '))));
  return names;
}

}  // namespace verbstorm::kernel
