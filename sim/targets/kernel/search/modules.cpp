#include "sim/targets/kernel/search/modules.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>

#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/guest/guest.hpp"
#include "sim/guest/image.hpp"
#include "sim/host/system.hpp"
#include "sim/input/text.hpp"

namespace verbstorm::kernel {
namespace {

namespace fs = std::filesystem;

fs::path recipes_folder() {
  return data_folder() / "kernel/defects";
}

fs::path recipe_for(const std::string& id) {
  std::vector<std::string> ids;
  for (const Defect& defect : available_defects()) ids.push_back(defect.id);
  if (std::ranges::count(ids, id) == 0)
    throw BadInput(
        fmt::format("there is no defect \"{}\" for the kernel; there are {}", id, fmt::join(ids, ", ")));
  return recipes_folder() / (id + ".sed");
}

}  // namespace

std::vector<Defect> available_defects() {
  std::vector<Defect> defects;
  for (const std::string& file : host::names_in(recipes_folder())) {
    const std::string text = read_file(recipes_folder() / file);
    defects.push_back({fs::path(file).stem(), text.substr(2, text.find('\n') - 2)});
  }
  return defects;
}

fs::path prepare_modules(const fs::path& kernel, const std::vector<std::string>& names,
                         const Changes& changes) {
  if (host::inside_guest())
    throw BadInput("modules are built outside the guest; run this without `verbstorm vm`");
  std::vector<std::string> arguments;
  if (!changes.defect.empty()) arguments.insert(arguments.end(), {"--recipe", recipe_for(changes.defect)});
  std::vector<host::Descriptor> plain_copies;
  for (const std::string& patch : changes.patches) {
    std::string text = input::to_text(input::read(patch));
    if (!text.ends_with('\n')) text += '\n';
    const int copy = plain_copies.emplace_back(host::memory_file(text)).get();
    arguments.insert(arguments.end(), {"--patch", patch, fmt::format("/proc/{}/fd/{}", ::getpid(), copy)});
  }
  for (const std::string& module : changes.modules) {
    std::error_code unreadable;
    if (!fs::is_regular_file(module, unreadable) && !fs::is_directory(module, unreadable))
      throw BadInput(fmt::format("--module: {} is neither a file nor a folder", module));
    arguments.insert(arguments.end(), {"--module", module});
  }
  arguments.insert(arguments.begin(), host::prepare_image(kernel));
  arguments.insert(arguments.end(), names.begin(), names.end());
  return host::prepare_folder(data_folder() / "kernel/kernel-modules", arguments, "the modules");
}

}  // namespace verbstorm::kernel
