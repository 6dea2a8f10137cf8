#include "sim/guest/image.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <csignal>

#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/host/process.hpp"
#include "sim/host/system.hpp"

namespace verbstorm::host {
namespace {

struct SetupResult {
  int status;
  std::string printed;  // The image's folder, or why there is none.
};

SetupResult run_script(const std::filesystem::path& script, std::vector<std::string> arguments) {
  if (::access(script.c_str(), X_OK) != 0) throw CannotRun(script.string() + " is missing");
  arguments.insert(arguments.begin(), script);
  const Descriptor output = memory_file();
  const int status = Child(arguments, {output.get(), STDERR_FILENO}, SIGTERM).wait();
  std::string printed = read_all(output.get());
  if (printed.ends_with('\n')) printed.pop_back();
  return {status, printed};
}

SetupResult run_setup(std::vector<std::string> arguments) {
  return run_script(data_folder() / "guest-setup", std::move(arguments));
}

// In cpio's "newc" format, which the kernel unpacks.
void add_entry(std::string& archive, const std::string& name, mode_t mode, std::string_view contents = {}) {
  const auto align = [&archive] { archive.resize((archive.size() + 3) / 4 * 4); };
  const std::size_t inode = archive.size() + 1;
  archive += fmt::format("070701{:08x}{:08x}{:016x}{:08x}{:08x}{:08x}{:032x}{:08x}{:08x}", inode, mode, 0, 1,
                         0, contents.size(), 0, name.size() + 1, 0);
  archive.append(name.c_str(), name.size() + 1);
  align();
  archive += contents;
  align();
}

}  // namespace

std::filesystem::path prepare_folder(const std::filesystem::path& script, std::vector<std::string> arguments,
                                     const std::string& what) {
  const auto [status, printed] = run_script(script, std::move(arguments));
  switch (static_cast<ExitStatus>(status)) {
    case ExitStatus::passed:
      return printed;
    case ExitStatus::bad_input:
      throw BadInput(printed);
    case ExitStatus::cannot_run:
      throw CannotRun(printed);
    default:
      throw RigBroke("cannot prepare " + what + (printed.empty() ? "" : ": " + printed));
  }
}

std::filesystem::path prepare_image(const std::filesystem::path& kernel) {
  return prepare_folder(
      data_folder() / "guest-setup",
      kernel.empty() ? std::vector<std::string>{} : std::vector<std::string>{"--kernel", kernel},
      "the guest's kernel");
}

std::optional<std::filesystem::path> find_image() {
  const auto [status, printed] = run_setup({"--find"});
  if (static_cast<ExitStatus>(status) == ExitStatus::rig_broke) throw RigBroke(printed);
  if (status != 0) return std::nullopt;
  return printed;
}

void check_image_prerequisites() {
  const auto [status, printed] = run_setup({"--check"});
  if (status != 0) throw CannotRun(printed);
}

std::filesystem::path agent_program() {
  std::filesystem::path agent = library_folder() / "guest-agent";
  if (!std::filesystem::exists(agent)) {
    throw CannotRun(agent.string() +
                    " is missing; it is built only where libc and libnl can link statically");
  }
  return agent;
}

std::string make_initramfs(const std::filesystem::path& image) {
  std::string archive;
  add_entry(archive, "init", S_IFREG | 0755, read_file(agent_program()));
  add_entry(archive, "modules", S_IFDIR | 0755);
  for (const std::string& name : names_in(image / "initramfs")) {
    add_entry(archive, "modules/" + name, S_IFREG | 0644, read_file(image / "initramfs" / name));
  }
  add_entry(archive, "TRAILER!!!", 0);
  return archive;
}

}  // namespace verbstorm::host
