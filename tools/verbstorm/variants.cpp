#include "tools/verbstorm/variants.hpp"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "rtrs/rnbd/files.hpp"
#include "rtrs/runtime/runtime.hpp"
#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/core/units.hpp"
#include "sim/host/system.hpp"
#include "tools/verbstorm/subcommand.hpp"

namespace verbstorm::tools {
namespace {

namespace fs = std::filesystem;

fs::path defects_folder() {
  return library_folder() / "defects";
}

template <typename Function>
fs::path library_of(Function* function) {
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(function), &library);
  return library.dli_fname;
}

// A defect replaces either, or both.
std::array<fs::path, 2> loaded_libraries() {
  return {library_of(&rtrs::rt::set_runtime), library_of(&rtrs::rnbd::set_files)};
}

[[noreturn]] void refuse(const std::string& id, const std::vector<Defect>& defects) {
  std::vector<std::string_view> ids;
  ids.reserve(defects.size());
  for (const Defect& defect : defects) ids.push_back(defect.id);
  const std::optional<std::string_view> likely = closest(id, ids);
  throw BadInput(
      fmt::format("there is no defect \"{}\" in this build; {}", id,
                  likely ? fmt::format("did you mean {}?", *likely) : "`verbstorm defects` lists them"));
}

std::string elf_build_id(const fs::path& file) {
  const host::Descriptor descriptor(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(dwelf_elf_begin(descriptor.get()), elf_end);
  const void* bytes = nullptr;
  constexpr ssize_t wanted = 6;
  if (!elf || dwelf_elf_gnu_build_id(elf.get(), &bytes) < wanted) return "unknown";
  return fmt::format("{:02x}", fmt::join(std::span(static_cast<const unsigned char*>(bytes), wanted), ""));
}

}  // namespace

std::vector<Defect> available_defects() {
  std::vector<Defect> defects;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(defects_folder(), missing)) {
    const auto is_built = [&](const fs::path& library) {
      return fs::exists(entry.path() / library.filename());
    };
    if (std::ranges::none_of(loaded_libraries(), is_built)) continue;
    const std::string summary = read_file(entry.path() / "summary");
    defects.push_back({entry.path().filename(), summary.substr(0, summary.find('\n'))});
  }
  std::ranges::sort(defects, {}, &Defect::id);
  return defects;
}

void load_defect(const std::string& id) {
  if (id.empty()) return;
  const std::vector<Defect> defects = available_defects();
  if (std::ranges::find(defects, id, &Defect::id) == defects.end()) refuse(id, defects);
  const fs::path folder = defects_folder() / id;
  const auto is_variant = [&](const fs::path& library) {
    return fs::equivalent(library.parent_path(), folder);
  };
  if (std::ranges::any_of(loaded_libraries(), is_variant)) return;

  const char* const before = std::getenv("LD_LIBRARY_PATH");
  const std::string search = before != nullptr ? before : "";
  if (search.substr(0, search.find(':')) == folder) {
    throw RigBroke(fmt::format("the loader took {} instead of the variant in {}",
                               loaded_libraries()[0].string(), folder.string()));
  }
  ::setenv("LD_LIBRARY_PATH", (folder.string() + (search.empty() ? "" : ":") + search).c_str(), 1);
  std::fflush(nullptr);
  ::execv(own_program().c_str(), host::c_strings(own_arguments()).data());
  throw RigBroke(fmt::format("cannot run {} again: {}", own_program().string(), std::strerror(errno)));
}

std::string build_id() {
  elf_version(EV_CURRENT);
  const auto [stack, rnbd] = loaded_libraries();
  return fmt::format("{}-{}-{}", elf_build_id(own_program()), elf_build_id(stack), elf_build_id(rnbd));
}

}  // namespace verbstorm::tools
