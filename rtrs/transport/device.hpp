#pragma once

#include <memory>
#include <vector>

#include "rtrs/runtime/sync.hpp"
#include "rtrs/transport/handles.hpp"

namespace rtrs::transport {

// A protection domain, and what its device can do.
struct Device {
  ibv_context* context = nullptr;
  Handle<ibv_pd> pd;
  unsigned max_queue = 0;
  unsigned max_completions = 0;
  unsigned max_entries = 0;  // In the scatter list of a send.
  bool has_windows = false;  // Of type 2.
  unsigned references = 0;
};

// iWARP has no immediate data.
inline bool is_iwarp(const ibv_context& context) {
  return context.device->transport_type == IBV_TRANSPORT_IWARP;
}

// The devices of one session. Its paths share a domain; sessions do not, so that no peer can use
// another's keys.
class DevicePool {
 public:
  // The caller keeps a CM id on the device until it has released it again.
  Result<Device*> acquire(ibv_context* context);
  void release(Device& device);

 private:
  rt::Mutex mutex_;
  std::vector<std::unique_ptr<Device>> devices_;
};

class DeviceReference {
 public:
  explicit DeviceReference(DevicePool& pool) : pool_(pool) {}
  DeviceReference(const DeviceReference&) = delete;
  DeviceReference& operator=(const DeviceReference&) = delete;
  ~DeviceReference() { reset(); }

  Result<> acquire(ibv_context* context) {
    return pool_.acquire(context).map([this](Device* device) { device_ = device; });
  }
  void reset() {
    if (device_ != nullptr) pool_.release(*std::exchange(device_, nullptr));
  }

  explicit operator bool() const { return device_ != nullptr; }
  Device& operator*() const { return *device_; }
  Device* operator->() const { return device_; }

 private:
  DevicePool& pool_;
  Device* device_ = nullptr;
};

// librdmacm keeps a removed device open, which blocks its removal, until it next lists the devices.
void forget_removed_devices();

// Whether a failure may mean that the device went before its DEVICE_REMOVAL could be read.
inline bool suggests_removal(const Error& error) {
  return error.code == ENODEV || error.code == ENXIO || error.code == EIO;
}

}  // namespace rtrs::transport
