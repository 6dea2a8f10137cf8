#include "sim/targets/rtrs/kernel_rnbd/sysfs.hpp"

#include <fcntl.h>
#include <sys/syscall.h>

#include <csignal>
#include <sstream>

#include "sim/core/failure.hpp"
#include "sim/guest/guest.hpp"
#include "sim/host/process.hpp"
#include "sim/host/system.hpp"
#include "sim/host/wait.hpp"

namespace verbstorm::kernel_rnbd {
namespace {

bool is_loaded(const std::string& name) {
  return std::filesystem::exists("/sys/module/" + name);
}

}  // namespace

int write_attribute(const std::filesystem::path& path, std::string_view value) {
  const host::Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  return file && ::write(file.get(), value.data(), value.size()) >= 0 ? 0 : errno;
}

std::vector<std::uint64_t> read_numbers(const std::filesystem::path& path, std::size_t count) {
  std::istringstream text(host::read_setting(path));
  std::vector<std::uint64_t> numbers(count);
  for (std::uint64_t& number : numbers) text >> number;
  return numbers;
}

std::optional<std::filesystem::path> find_path(const std::filesystem::path& session,
                                               const std::string& server_address) {
  for (const std::string& name : host::names_in(session / "paths")) {
    if (name.ends_with("@ip:" + server_address)) return session / "paths" / name;
  }
  return std::nullopt;
}

// While the kernel still tears a failed path down, it refuses a reconnect. A disconnect waits for that.
int reconnect_path(const std::filesystem::path& path) {
  if (host::read_setting(path / "state") != "connected") {
    if (const int error = write_attribute(path / "disconnect", "1")) return error;
  }
  return write_attribute(path / "reconnect", "1");
}

void require_guest() {
  if (!host::inside_guest())
    throw CannotRun("the kernel's RNBD is driven only in the guest, never on the host");
}

void load_module(const std::string& name, const std::vector<std::string>& parameters) {
  require_guest();
  if (parameters.empty() && is_loaded(name)) return;
  std::vector<std::string> command{host::find_program("modprobe"), name};
  command.insert(command.end(), parameters.begin(), parameters.end());
  const host::Descriptor errors = host::memory_file();
  if (host::Child(command, {.errors = errors.get()}, SIGKILL).wait() != 0) {
    throw CannotRun("the guest's kernel cannot load " + name + ": " + host::read_all(errors.get()));
  }
}

bool unload_module(const std::string& name) {
  require_guest();
  // The last user may still be on its way out.
  return host::wait_until(std::chrono::seconds(10), [&name] {
    return !is_loaded(name) || ::syscall(SYS_delete_module, name.c_str(), O_NONBLOCK) == 0;
  });
}

}  // namespace verbstorm::kernel_rnbd
