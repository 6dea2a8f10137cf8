#include <fcntl.h>
#include <fmt/core.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sstream>

#include "sim/host/descriptor.hpp"
#include "sim/targets/program/processes.hpp"

namespace verbstorm::exec {
namespace {

bool is_executable_file(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(file, ignored) && ::access(file.c_str(), X_OK) == 0;
}

// As execvp would.
std::filesystem::path locate(const std::string& program) {
  if (program.find('/') != std::string::npos) {
    if (is_executable_file(program)) return program;
    const bool there = ::access(program.c_str(), F_OK) == 0;
    throw BadInput(
        fmt::format("cannot run {}: {}", program, there ? "it is not an executable file" : "no such file"));
  }
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/bin:/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (auto file = std::filesystem::path(folder) / program; is_executable_file(file)) return file;
  }
  throw BadInput(
      fmt::format("cannot run {}: it is not on PATH{}", program,
                  is_executable_file(program) ? fmt::format("; did you mean ./{}?", program) : ""));
}

struct ElfFile {
  explicit ElfFile(const std::filesystem::path& path)
      : descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    ::elf_version(EV_CURRENT);
    elf.reset(::elf_begin(descriptor.get(), ELF_C_READ, nullptr));
  }
  host::Descriptor descriptor;
  std::unique_ptr<Elf, int (*)(Elf*)> elf{nullptr, ::elf_end};
};

bool has_loader(Elf* file) {
  GElf_Phdr segment{};
  for (int index = 0; ::gelf_getphdr(file, index, &segment) != nullptr; ++index) {
    if (segment.p_type == PT_INTERP) return true;
  }
  return false;
}

}  // namespace

bool links_fixture(const std::string& program) {
  const ElfFile file(locate(program));
  GElf_Shdr header{};
  for (Elf_Scn* section = nullptr; (section = ::elf_nextscn(file.elf.get(), section)) != nullptr;) {
    if (::gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNAMIC) continue;
    GElf_Dyn entry{};
    for (int index = 0; ::gelf_getdyn(::elf_getdata(section, nullptr), index, &entry) != nullptr; ++index) {
      const char* name =
          entry.d_tag == DT_NEEDED ? ::elf_strptr(file.elf.get(), header.sh_link, entry.d_un.d_val) : nullptr;
      if (name != nullptr && std::string_view(name).starts_with("libverbstorm-testing.so")) return true;
    }
  }
  return false;
}

void require_interceptable(const Launch& launch) {
  std::vector programs{launch.command.front()};
  // The real devices' address may not be known yet.
  if (!launch.server.empty())
    programs.push_back(server_command({.server = launch.server, .backend = Backend::sim}).front());
  for (const std::string& program : programs) require_interceptable(locate(program), program);
}

void require_interceptable(const std::filesystem::path& path, const std::string& program) {
  const ElfFile opened(path);
  const auto& file = opened.elf;
  if (::elf_kind(file.get()) != ELF_K_ELF) return;  // A script.

  const auto refuse = [&](std::string_view why) {
    throw BadInput(fmt::format("cannot intercept {}: {}", program, why));
  };
  if (::gelf_getclass(file.get()) != ELFCLASS64) refuse("it is a 32-bit program");
  if (!has_loader(file.get())) {
    refuse(
        "it is linked statically, so nothing can be preloaded; link it to the shared libibverbs and "
        "librdmacm");
  }
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0 &&
      (((status.st_mode & S_ISUID) != 0 && status.st_uid != ::getuid()) ||
       ((status.st_mode & S_ISGID) != 0 && status.st_gid != ::getgid()))) {
    refuse("it is set-user-ID or set-group-ID, so the loader ignores preloading; run a plain copy");
  }
}

}  // namespace verbstorm::exec
