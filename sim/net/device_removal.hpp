#pragma once

#include <sys/types.h>

#include <string>

#include "sim/host/descriptor.hpp"

namespace verbstorm::host {

// Deletes a device from another process. The deletion blocks, unkillably, until the device is closed, so a
// thread that tried it would keep a dying process, and the device that it has open, for ever.
//
// The deletion goes on if this object, or this process, ends first.
class DeviceRemoval {
 public:
  explicit DeviceRemoval(std::string device);
  DeviceRemoval(const DeviceRemoval&) = delete;
  DeviceRemoval& operator=(const DeviceRemoval&) = delete;
  ~DeviceRemoval();

  // Returns once the kernel has sent DEVICE_REMOVAL to every id on the device.
  void wait_until_announced();
  [[nodiscard]] bool is_complete();
  // False, soon, if some process keeps the device open.
  bool wait_unless_held();

 private:
  // Throws if the other process failed.
  bool finished();

  std::string device_;
  std::string verbs_node_;
  Descriptor errors_;
  pid_t pid_ = -1;
};

}  // namespace verbstorm::host
