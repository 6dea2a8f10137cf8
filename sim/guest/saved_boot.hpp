#pragma once

#include <filesystem>

#include "sim/guest/monitor.hpp"
#include "sim/guest/qemu.hpp"

namespace verbstorm::host {

// The state of an emulated machine that has just booted, kept beside its kernel. Restoring it takes a small
// part of the time of a boot.
class SavedBoot {
 public:
  explicit SavedBoot(const QemuSettings& settings);

  // Nothing if there is none for this kernel, agent, QEMU and clock rate. Throws RigBroke if it is damaged.
  [[nodiscard]] Descriptor open() const;
  // Does without if the cache cannot take it.
  void save(Monitor& monitor) const;
  void discard() const;

 private:
  std::filesystem::path file_;
};

}  // namespace verbstorm::host
