#include "sim/net/device_removal.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>

#include "sim/core/failure.hpp"
#include "sim/core/files.hpp"
#include "sim/host/system.hpp"
#include "sim/host/wait.hpp"
#include "sim/net/devices.hpp"

namespace verbstorm::host {
namespace {

using namespace std::chrono_literals;

std::string verbs_node_of(const std::string& device) {
  const std::string folder = "/sys/class/infiniband_verbs/";
  for (const std::string& node : names_in(folder)) {
    if (read_setting(folder + node + "/ibdev") == device) return folder + node;
  }
  return "";
}

// A fork would keep the device open through its copy of our mappings, so this has to be a new program.
pid_t spawn_remover(const std::string& device, int errors) {
  const std::vector<std::string> command{library_folder() / "remove-device", device};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors, STDOUT_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  char* no_environment[] = {nullptr};
  pid_t pid = -1;
  const int error =
      posix_spawn(&pid, command[0].c_str(), &actions, nullptr, c_strings(command).data(), no_environment);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) fail_to("start " + command[0]);
  return pid;
}

// librdmacm keeps a removed device open until it next lists them. The call takes the program's own route,
// through the pipeline if there is one: otherwise the devices that the library opens would count as leaks.
void release_removed_devices() {
  void* library = dlopen("librdmacm.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return;
  const auto get_devices =
      reinterpret_cast<decltype(&rdma_get_devices)>(dlsym(RTLD_DEFAULT, "rdma_get_devices"));
  const auto free_devices =
      reinterpret_cast<decltype(&rdma_free_devices)>(dlsym(RTLD_DEFAULT, "rdma_free_devices"));
  if (ibv_context** devices = get_devices(nullptr)) free_devices(devices);
  dlclose(library);
}

bool holds_removed_device(const std::string& process) {
  const std::string folder = "/proc/" + process + "/fd/";
  return std::ranges::any_of(names_in(folder), [&folder](const std::string& descriptor) {
    std::error_code closed;
    const std::string target = std::filesystem::read_symlink(folder + descriptor, closed);
    return target.starts_with("/dev/infiniband/uverbs") && target.ends_with(" (deleted)");
  });
}

bool any_process_holds_removed_device() {
  return std::ranges::any_of(names_in("/proc"), [](const std::string& name) {
    return std::isdigit(name[0]) != 0 && holds_removed_device(name);
  });
}

}  // namespace

DeviceRemoval::DeviceRemoval(std::string device)
    : device_(std::move(device)),
      verbs_node_(verbs_node_of(device_)),
      errors_(memory_file()),
      pid_(spawn_remover(device_, errors_.get())) {}

DeviceRemoval::~DeviceRemoval() {
  if (pid_ >= 0) ::waitpid(pid_, nullptr, device_exists(device_) ? WNOHANG : 0);
}

bool DeviceRemoval::finished() {
  int status = 0;
  if (pid_ >= 0 && ::waitpid(pid_, &status, WNOHANG) == 0) return false;
  pid_ = -1;
  if (status == 0) return true;
  const std::string reason = read_all(errors_.get());
  if (shell_status(status) == static_cast<int>(ExitStatus::cannot_run)) throw CannotRun(reason);
  throw RigBroke(reason.empty() ? "the removal of " + device_ + " was cut short" : reason);
}

// The kernel tells the connection manager, then takes the verbs node away, and only then waits.
void DeviceRemoval::wait_until_announced() {
  if (!wait_until(60s, [this] { return finished() || ::access(verbs_node_.c_str(), F_OK) != 0; })) {
    throw RigBroke("the kernel did not begin to remove " + device_);
  }
}

bool DeviceRemoval::is_complete() {
  // Listing opens every other device, so it is not done without need.
  if (holds_removed_device("self")) release_removed_devices();
  return finished() && !device_exists(device_);
}

bool DeviceRemoval::wait_unless_held() {
  wait_until_announced();
  const auto complete = [this] { return is_complete(); };
  return wait_until(1s, complete) || (!any_process_holds_removed_device() && wait_until(60s, complete));
}

}  // namespace verbstorm::host
