#include "sim/targets/rtrs/kernel_rnbd/mapping.hpp"

#include <fmt/format.h>

#include "sim/core/failure.hpp"
#include "sim/host/system.hpp"
#include "sim/targets/rtrs/kernel_rnbd/sysfs.hpp"

namespace verbstorm::kernel_rnbd {
namespace {

std::string session_of(const std::string& disk) {
  return host::read_setting("/sys/block/" + disk + "/rnbd/session");
}

void unmap(const std::filesystem::path& disk_folder) {
  write_attribute(disk_folder / "rnbd/unmap_device", "force");
}

}  // namespace

tl::expected<std::unique_ptr<Mapping>, int> Mapping::map(const Options& options) {
  load_module("rnbd_client");
  // The port counts only for the paths after it.
  std::string request = fmt::format("dest_port={} sessname={} device_path={} access_mode={}", options.port,
                                    options.session, options.device, options.access);
  for (const std::string& path : options.paths) request += " path=" + path;
  if (const int error = write_attribute("/sys/class/rnbd-client/ctl/map_device", request)) {
    return tl::unexpected(error);
  }
  for (const std::string& disk : host::names_in("/sys/block")) {
    if (session_of(disk) == options.session) {
      return std::make_unique<Mapping>(options.session, disk);
    }
  }
  throw RigBroke("the kernel mapped a device that is not in /sys/block");
}

void Mapping::unmap_all() {
  require_guest();
  for (const std::string& disk : host::names_in("/sys/block")) {
    if (!session_of(disk).empty()) unmap("/sys/block/" + disk);
  }
}

Mapping::~Mapping() {
  unmap(disk_folder());
}

bool Mapping::is_open() const {
  return host::read_setting(disk_folder() / "rnbd/state") == "open";
}

}  // namespace verbstorm::kernel_rnbd
