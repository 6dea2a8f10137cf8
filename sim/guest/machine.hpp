#pragma once

#include <memory>
#include <string>

#include "sim/guest/guest.hpp"
#include "sim/guest/qemu.hpp"
#include "sim/host/process.hpp"
#include "sim/host/system.hpp"

namespace verbstorm::host {

// The way into a booted guest. The descriptors are borrowed.
struct GuestPort {
  int channel = -1;
  int console = -1;  // The kernel's log, and whatever QEMU itself has said.
  int journal = -1;  // What has been written to the debug port, if the guest has one.
};

// Throws RigBroke: what happened, and the end of the console log.
[[noreturn]] void guest_broke(const GuestPort& port, const std::string& what);

// A guest that is ready for commands. It ends with this object, or with the thread that made it.
class Machine {
 public:
  explicit Machine(const GuestOptions& options);

  [[nodiscard]] GuestPort port() const { return {channel_.get(), console_.get(), journal_.get()}; }

 private:
  bool boot_with_kvm(QemuSettings settings, bool may_fall_back);
  void boot_emulated(QemuSettings settings);
  // Returns the socket of QEMU's monitor.
  Descriptor start(QemuSettings settings);
  void wait_for_boot(Duration limit);

  Descriptor channel_;
  Descriptor console_;
  Descriptor journal_ = memory_file();
  std::unique_ptr<Child> qemu_;
};

}  // namespace verbstorm::host
