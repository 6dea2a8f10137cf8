#pragma once

#include <filesystem>
#include <string>
#include <vector>

// The modules that a guest is to load: Debian's or the user's, changed as asked, and calling through
// verbstorm.ko.
namespace verbstorm::kernel {

struct Changes {
  std::string defect;
  std::vector<std::string> patches;  // Files, as are these.
  std::vector<std::string> modules;
  bool operator==(const Changes&) const = default;
};

struct Defect {
  std::string id;
  std::string summary;
};
std::vector<Defect> available_defects();

// Returns the folder that share/kernel-modules describes, and builds what is not in the cache. `kernel` is
// the user's own, or empty. Throws BadInput and CannotRun.
std::filesystem::path prepare_modules(const std::filesystem::path& kernel,
                                      const std::vector<std::string>& names, const Changes& changes);

}  // namespace verbstorm::kernel
