#pragma once

#include <string>
#include <string_view>
#include <vector>

// This kernel's RDMA devices, over netlink.
namespace verbstorm::host {

struct Device {
  std::string name;
  std::string driver;  // "rxe", "siw", or empty for hardware.
  std::string link;    // The network interface under its first port, if any.
  bool active = false;
};

// As Device::driver.
std::string driver_of(const std::string& name);

// None where the kernel has no RDMA support.
std::vector<Device> list_devices();

// True also while its deletion is pending, when it is no longer listed.
bool device_exists(const std::string& name);

// `driver` is "rxe" or "siw".
void create_device(const std::string& name, std::string_view driver, const std::string& link);

// Blocks, and cannot be killed, until every process has closed the device. A process that may have it open
// must use DeviceRemoval.
void delete_device(const std::string& name);

}  // namespace verbstorm::host
